"""Operators, their reference, C kernel generators, accelerator drivers and firmware."""
