"""The GEMM accelerator's parameters."""

from dataclasses import dataclass

from amaranth.lib import wiring

from cotune_hw.bus import BEAT_BYTES
from cotune_hw.slot.epilogue import ITEM_BYTES, check_lanes

LARGEST_SIDE = 32
LARGEST_BUFFER_KIB = 256
LARGEST_ACCUMULATOR = 1024
WEIGHT_BUFFER_ROWS = 512  # the depth of a block RAM at its widest


@dataclass(frozen=True)
class GemmDesign:
    """An array that multiplies `rows` input values by `rows × columns` weights every cycle."""

    rows: int
    columns: int
    lanes: int = 8  # outputs a cycle in the epilogue
    scratchpad: int = 32  # KiB of input
    accumulator: int = 256  # pixels in a tile
    output: int = 16  # KiB in which results are put in memory order
    packed: bool = True  # two products in each DSP, which needs a 25-bit multiplier
    dtype: str = "int8"

    def __post_init__(self) -> None:
        for name in ("rows", "columns"):
            if not 1 <= (value := getattr(self, name)) <= LARGEST_SIDE:
                raise ValueError(f"{name} is {value}; it must be from 1 to {LARGEST_SIDE}")
        check_lanes(self.lanes, self.dtype)
        if self.packed and self.dtype != "int8":
            raise ValueError("packed is 1, but only int8 products share a DSP")
        for name, low, high in (
            ("scratchpad", 1, LARGEST_BUFFER_KIB),
            ("accumulator", 16, LARGEST_ACCUMULATOR),
            ("output", 1, LARGEST_BUFFER_KIB),
        ):
            value = getattr(self, name)
            if not low <= value <= high or value.bit_count() != 1:
                raise ValueError(f"{name} is {value}; it must be a power of 2 from {low} to {high}")

    def __str__(self) -> str:
        suffix = f",dtype={self.dtype}" if self.dtype != "int8" else ",packed=0" * (not self.packed)
        return (
            f"gemm:{self.rows}x{self.columns},lanes={self.lanes},scratchpad={self.scratchpad},"
            f"accumulator={self.accumulator},output={self.output}{suffix}"
        )

    @property
    def item_bytes(self) -> int:
        return ITEM_BYTES[self.dtype]

    @property
    def item_bits(self) -> int:
        return 8 * self.item_bytes

    @property
    def scratchpad_items(self) -> int:
        return 1024 * self.scratchpad // self.item_bytes

    @property
    def output_items(self) -> int:
        return 1024 * self.output // self.item_bytes

    @property
    def weight_row_beats(self) -> int:
        """Each row of weights fills whole beats in main memory."""
        return -(-self.columns * self.item_bytes // BEAT_BYTES)

    def build(self) -> wiring.Component:
        from cotune_hw.gemm.engine import Gemm

        return Gemm(self)
