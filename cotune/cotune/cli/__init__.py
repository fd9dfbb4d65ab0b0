"""The command line, and what it prints."""

from cotune.cli.process import main

__all__ = ["main"]
