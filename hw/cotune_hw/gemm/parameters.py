"""The GEMM accelerator's parameters."""

from dataclasses import dataclass

from cotune_hw.slot.epilogue import lane_choices
from cotune_hw.slot.parameters import SlotParameters

LARGEST_SIDE = 64
LARGEST_BUFFER_KIB = 256
LARGEST_ACCUMULATOR = 1024
WEIGHT_BUFFER_ROWS = 512  # the depth of a block RAM at its widest
LOW_WEIGHT_ROWS = 64  # they last longer than a read takes; with fewer, weights go first on the bus


@dataclass(frozen=True)
class GemmParameters(SlotParameters):
    """An array that multiplies `rows` input values by `rows × columns` weights every cycle."""

    rows: int
    columns: int
    lanes: int = 8  # outputs a cycle in the epilogue
    scratchpad: int = 32  # KiB of input
    accumulator: int = 256  # pixels in a tile
    output: int = 16  # KiB in which results are put in memory order
    packed: bool = True  # two products in each DSP, which needs a 25-bit multiplier
    nibbles: bool = False  # weights that fit 4 bits may lie two to a byte in main memory

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("rows", "columns"):
            self._require(name, range(1, LARGEST_SIDE + 1))
        self._require("lanes", lane_choices(self.dtype, self.port))
        if self.packed and not self.types.packs:
            raise ValueError("packed is 1, but only int8 products share a DSP")
        if self.nibbles and self.dtype.is_floating:
            raise ValueError("nibbles is 1, but only int8 weights can lie two to a byte")
        for name, low, high in (
            ("scratchpad", 1, LARGEST_BUFFER_KIB),
            ("accumulator", 16, LARGEST_ACCUMULATOR),
            ("output", 1, LARGEST_BUFFER_KIB),
        ):
            value = getattr(self, name)
            if not low <= value <= high or value.bit_count() != 1:
                raise ValueError(f"{name} is {value}; it must be a power of 2 from {low} to {high}")

    def __str__(self) -> str:
        suffix = ",packed=0" * (self.types.packs and not self.packed)
        suffix += ",nibbles=1" * self.nibbles + self._shared_settings
        return (
            f"gemm:{self.rows}x{self.columns},lanes={self.lanes},scratchpad={self.scratchpad},"
            f"accumulator={self.accumulator},output={self.output}{suffix}"
        )

    @property
    def scratchpad_items(self) -> int:
        return 1024 * self.scratchpad // self.types.input.size_bytes

    @property
    def beat_items(self) -> int:
        """The inputs in one beat."""
        return self.port.beat_bits // self.types.input.bits

    @property
    def output_items(self) -> int:
        return 1024 * self.output // self.types.output.size_bytes

    @property
    def weight_row_beats(self) -> int:
        """Each row of weights fills whole beats in main memory."""
        return -(-self.columns * self.types.weight.bits // self.port.beat_bits)
