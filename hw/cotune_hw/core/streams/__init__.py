"""The `xssr` extension: stream registers, a repeat loop, and DMA into a banked scratchpad."""
