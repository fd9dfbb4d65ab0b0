"""The RISC-V soft core, and its built-in extensions."""

from cotune_hw.core import fpu, streams, vector
from cotune_hw.core.config import register
from cotune_hw.core.pipeline import Core

__all__ = ["Core"]

register(fpu.F, vector.ZVE32X, vector.ZVE32F, streams.XSSR)
