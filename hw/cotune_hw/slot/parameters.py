"""The parameters that every built-in accelerator has."""

from dataclasses import dataclass

from cotune_hw.bus import MEMORY_PORT, MemoryPort
from cotune_hw.numbers import DType
from cotune_hw.slot.precision import Precision, precision_of


@dataclass(frozen=True, kw_only=True)
class SlotParameters:
    dtype: DType = DType.INT8
    port: MemoryPort = MEMORY_PORT  # the system's, so it is no part of a design string

    def __post_init__(self) -> None:
        precision_of(self.dtype)
        object.__setattr__(self, "dtype", DType(self.dtype))

    @property
    def types(self) -> Precision:
        return precision_of(self.dtype)

    @property
    def _dtype_setting(self) -> str:
        return f",dtype={self.dtype}" * (self.dtype != SlotParameters.dtype)

    def _require(self, name: str, allowed: range | tuple[int, ...]) -> None:
        value = getattr(self, name)
        if value in allowed:
            return
        if isinstance(allowed, range):
            raise ValueError(f"{name} is {value}; it must be from {allowed[0]} to {allowed[-1]}")
        raise ValueError(f"{name} is {value}; it must be one of {', '.join(map(str, allowed))}")
