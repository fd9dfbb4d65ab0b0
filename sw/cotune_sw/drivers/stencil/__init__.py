"""The stencil's driver and cycle model."""
