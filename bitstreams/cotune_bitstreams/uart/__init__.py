"""The top level of a board with no processor, which the host reaches over a serial line."""
