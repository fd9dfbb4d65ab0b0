"""What decides the RTL of a system on the chip."""

from dataclasses import dataclass, field

from cotune_hw.bus import MEMORY_PORT, MemoryPort
from cotune_hw.coprocessor import SlotDesign

ISAS = ("rv32im", "rv32imf", "rv32im_zve32x", "rv32imf_zve32f", "rv32imf_xssr")
LINE_BYTES = 64  # of both caches
CACHE_BYTES = tuple(1024 << power for power in range(1, 7))
VLENS = (128, 256, 512)
LANES = (2, 4, 8)
LANE_BITS = 32
SCRATCHPAD_WORDS = 16384  # of the stream extension


@dataclass(frozen=True)
class CoreConfig:
    """The core's options. `vlen` and `lanes` count only with a vector unit."""

    isa: str = "rv32im"
    instruction_cache_bytes: int = 8192
    data_cache_bytes: int = 16384
    data_cache_ways: int = 2
    vlen: int = 512
    lanes: int = 4

    def __post_init__(self) -> None:
        for name, choices in (
            ("isa", ISAS),
            ("instruction_cache_bytes", CACHE_BYTES),
            ("data_cache_bytes", CACHE_BYTES),
            ("data_cache_ways", (1, 2)),
            ("vlen", VLENS),
            ("lanes", LANES),
        ):
            if (value := getattr(self, name)) not in choices:
                listed = ", ".join(map(str, choices))
                raise ValueError(f"{name} is {value}; it must be one of {listed}")
        if self.lanes * LANE_BITS > self.vlen:
            raise ValueError(f"{self.lanes} lanes need a vlen of at least {self.lanes * LANE_BITS}")

    def __str__(self) -> str:
        """As `--core` takes it."""
        return f"{self.isa}:vlen={self.vlen},lanes={self.lanes}" if self.has_vectors else self.isa

    @property
    def has_floats(self) -> bool:
        return self.isa.startswith("rv32imf")

    @property
    def has_vectors(self) -> bool:
        return "_zve32" in self.isa

    @property
    def has_streams(self) -> bool:
        return self.isa.endswith("_xssr")

    @property
    def has_unit_clock(self) -> bool:
        """Whether the system has a clock input for its extension."""
        return self.has_vectors or self.has_streams


@dataclass(frozen=True)
class SocConfig:
    """A core, what fills the accelerator slot, and the bus that they share."""

    core: CoreConfig = field(default_factory=CoreConfig)
    slot: SlotDesign | None = None
    port: MemoryPort = MEMORY_PORT


def clock_pins(core: CoreConfig) -> list[str]:
    """The system's clock inputs. In hardware they are all tied together."""
    return ["clk", "slot_clk", *["unit_clk"] * core.has_unit_clock]
