"""The mover's parameters."""

from dataclasses import dataclass, field

from cotune_hw.bus import MEMORY_PORT, MemoryPort

ARITHMETIC_CHOICES = (0, 1, 2, 4)


@dataclass(frozen=True)
class MoverParameters:
    """Every mover copies bytes in any order, through a table. These add to that."""

    arithmetic: int = 0  # lanes that quantise, dequantise, add, multiply and blend
    softmax: bool = False
    port: MemoryPort = field(default=MEMORY_PORT, kw_only=True)

    def __post_init__(self) -> None:
        if self.arithmetic not in ARITHMETIC_CHOICES:
            choices = ", ".join(map(str, ARITHMETIC_CHOICES))
            raise ValueError(f"arithmetic is {self.arithmetic}; it must be one of {choices}")

    def __str__(self) -> str:
        return f"mover=1,arithmetic={self.arithmetic},softmax={self.softmax:d}"

    @property
    def float_lanes(self) -> int:
        """Those that a beat of float32 values keeps busy."""
        return min(self.arithmetic, self.port.beat_bytes // 4)
