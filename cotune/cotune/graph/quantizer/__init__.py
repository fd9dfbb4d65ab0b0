"""Passes that turn a float32 graph into an int8 one. `calibrating` runs them in order."""
