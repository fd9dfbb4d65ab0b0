"""What decides the RTL of a system on the chip."""

from dataclasses import dataclass, field

from cotune_hw.coprocessor import SlotDesign

ISAS = ("rv32im", "rv32imf")
LINE_BYTES = 64  # of both caches
CACHE_BYTES = tuple(1024 << power for power in range(1, 7))


@dataclass(frozen=True)
class CoreConfig:
    """The core's options."""

    isa: str = "rv32im"
    instruction_cache_bytes: int = 8192
    data_cache_bytes: int = 16384
    data_cache_ways: int = 2

    def __post_init__(self) -> None:
        for name, choices in (
            ("isa", ISAS),
            ("instruction_cache_bytes", CACHE_BYTES),
            ("data_cache_bytes", CACHE_BYTES),
            ("data_cache_ways", (1, 2)),
        ):
            if (value := getattr(self, name)) not in choices:
                listed = ", ".join(map(str, choices))
                raise ValueError(f"{name} is {value}; it must be one of {listed}")


@dataclass(frozen=True)
class SocConfig:
    """A core, and what fills the accelerator slot."""

    core: CoreConfig = field(default_factory=CoreConfig)
    slot: SlotDesign | None = None
