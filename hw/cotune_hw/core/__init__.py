"""The RISC-V soft core."""

from cotune_hw.core.pipeline import Core

__all__ = ["Core"]
