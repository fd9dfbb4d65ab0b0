"""Seeded steps, laid out in memory, for testing an accelerator without a network."""
