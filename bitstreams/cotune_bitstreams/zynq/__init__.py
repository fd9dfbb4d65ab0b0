"""Zynq-7000 boards: the top level, and the Vivado flow."""
