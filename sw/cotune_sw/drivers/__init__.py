"""Drivers: they cut a step into tiles and turn those into accelerator commands."""
