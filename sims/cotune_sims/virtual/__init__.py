"""A Zynq with no silicon: the real agent and the real top level, and a faked Linux between."""
