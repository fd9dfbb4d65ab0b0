"""Amaranth generators: the core, the accelerators and the system around them."""
