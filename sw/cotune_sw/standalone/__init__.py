"""Operators that run in software only. Each module holds one, with its reference and its C."""
