"""Accelerator families."""
