"""The streaming stencil: line buffers feeding a square window of multipliers."""
