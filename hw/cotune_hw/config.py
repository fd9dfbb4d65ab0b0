"""What decides the RTL of a system on the chip."""

from dataclasses import dataclass, field

from cotune_hw.coprocessor import SlotDesign


@dataclass(frozen=True)
class CoreConfig:
    """The core's options."""

    isa: str = "rv32im"


@dataclass(frozen=True)
class SocConfig:
    """A core, and what fills the accelerator slot."""

    core: CoreConfig = field(default_factory=CoreConfig)
    slot: SlotDesign | None = None
