"""The command line, and what it prints."""

from cotune.cli.app import main

__all__ = ["main"]
