"""Boards and synthesis flows."""
