"""Runs firmware on RTL or a device, counts its cycles and checks every step."""
