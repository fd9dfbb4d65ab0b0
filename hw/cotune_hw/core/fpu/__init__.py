"""The F extension: IEEE 754 single precision."""

from cotune_hw.core.fpu.unit import FloatUnit

__all__ = ["FloatUnit"]
