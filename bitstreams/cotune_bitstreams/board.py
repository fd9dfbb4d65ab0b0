"""What cotune needs to know about an FPGA board."""

from __future__ import annotations

import math
from dataclasses import asdict, astuple, dataclass, replace

from cotune_hw.bus import MemoryTiming

_ECP5_BLOCK_BYTES = 2048


@dataclass(frozen=True)
class Resources:
    """Fabric, with `bram` in the FPGA family's own blocks: 36 Kb on 7-series, 18 Kb on ECP5."""

    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram: float = 0

    def __add__(self, other: Resources) -> Resources:
        return Resources(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def exceeding(self, budget: Resources) -> list[str]:
        """The names of the resources that are over `budget`."""
        return [name for name, used in asdict(self).items() if used > getattr(budget, name)]


@dataclass(frozen=True)
class Bridge:
    """A board with no processor: a UART reaches the system, and block RAM is its main memory."""

    oscillator_mhz: float
    baud: int
    clock_pin: str
    rx_pin: str  # into the FPGA
    tx_pin: str
    high_pins: tuple[str, ...] = ()  # held at 1, for the board's other chips


@dataclass(frozen=True)
class Board:
    """An FPGA, its clock and its main memory."""

    name: str
    fpga_family: str  # "xc7" or "ecp5"
    part: str
    resources: Resources
    clock_mhz: float
    memory_bytes: int
    memory: MemoryTiming
    bridge: Bridge | None = None

    def at_clock(self, clock_mhz: float) -> Board:
        """Block RAM answers in so many cycles, but DDR in so many nanoseconds."""
        scale = 1 if self.bridge else clock_mhz / self.clock_mhz
        # Clocks are kept to six digits, whose rounding must not add a cycle.
        latency_cycles = math.ceil(self.memory.latency_cycles * scale * (1 - 1e-5))
        memory = replace(self.memory, latency_cycles=latency_cycles)
        return replace(self, clock_mhz=clock_mhz, memory=memory)

    @property
    def memory_resources(self) -> Resources:
        """The fabric that main memory takes."""
        return Resources(bram=self.memory_bytes // _ECP5_BLOCK_BYTES if self.bridge else 0)

    @property
    def default_budget(self) -> Resources:
        """Leaves the margin that a design needs to route."""
        total = self.resources
        return Resources(
            lut=total.lut * 7 // 10,
            ff=total.ff * 8 // 10,
            dsp=total.dsp * 8 // 10,
            bram=total.bram * 8 // 10,
        )
