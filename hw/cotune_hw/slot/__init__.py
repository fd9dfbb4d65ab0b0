"""Blocks that accelerator families share: command queue, DMA and epilogue."""
