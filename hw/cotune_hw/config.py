"""What decides the RTL of a system on the chip."""

from dataclasses import dataclass, field

from cotune_hw.bus import MEMORY_PORT, MemoryPort
from cotune_hw.clocks import SLOT_CLOCK, SYSTEM_PIN, GatedClock
from cotune_hw.coprocessor import SlotDesign
from cotune_hw.core.config import ISAS, LANES, LINE_BYTES, SCRATCHPAD_WORDS, VLENS, CoreConfig

__all__ = ["ISAS", "LANES", "LINE_BYTES", "SCRATCHPAD_WORDS", "VLENS", "CoreConfig", "SocConfig"]


@dataclass(frozen=True)
class SocConfig:
    """A core, what fills the accelerator slot, and the bus that they share."""

    core: CoreConfig = field(default_factory=CoreConfig)
    slot: SlotDesign | None = None
    port: MemoryPort = MEMORY_PORT


def gated_clocks(core: CoreConfig) -> list[GatedClock]:
    return [SLOT_CLOCK, *core.clocks]


def clock_pins(core: CoreConfig) -> list[str]:
    return [SYSTEM_PIN, *(clock.pin for clock in gated_clocks(core))]
