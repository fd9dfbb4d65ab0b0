"""These run inside nextpnr, in its own Python, which has only the standard library."""
