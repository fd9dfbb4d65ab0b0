"""The F extension: IEEE 754 single precision."""

from cotune_hw.core.config import IsaExtension
from cotune_hw.core.fpu.unit import FloatUnit

F = IsaExtension("f", lambda core, port: [FloatUnit()], cpu_features=("f",))
