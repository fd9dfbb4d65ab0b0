"""How Yosys maps memories and multipliers onto each FPGA family's blocks."""

from math import ceil
from typing import NamedTuple

from cotune_bitstreams.board import Resources


class _Primitive(NamedTuple):
    width: int
    depth: int
    cost: int  # in Yosys's own units, which decide its choice
    size: Resources


def _block_shapes(depth: int, widths: tuple[int, ...], cost: int, bram: float) -> list[_Primitive]:
    size = Resources(bram=bram)
    return [_Primitive(width, depth >> step, cost, size) for step, width in enumerate(widths)]


_BLOCK_RAMS = {
    "xc7": [
        *_block_shapes(16384, (1, 2, 4, 9, 18, 36), cost=129, bram=0.5),
        *_block_shapes(32768, (1, 2, 4, 9, 18, 36, 72), cost=257, bram=1),
    ],
    "ecp5": _block_shapes(16384, (1, 2, 4, 9, 18, 36), cost=128, bram=1),
}
_LUT_RAMS = {
    "xc7": [_Primitive(6, 32, 8, Resources(lut=4)), _Primitive(3, 64, 8, Resources(lut=4))],
    "ecp5": [_Primitive(4, 16, 4, Resources(lut=6))],
}
_BLOCK_BYTE_BITS = 9  # a block RAM has one write enable for so many bits


def memory_resources(
    width: int, depth: int, fpga_family: str, *, granularity: int | None = None, style: str = "auto"
) -> Resources:
    """The block RAM, or else the LUTs, that hold a memory with one write and one read port.

    `granularity` is the bits to each write enable. `style` is the memory's `ram_style`: `auto`,
    `block`, or `distributed`, which is also what a combinational read port forces. Each further
    read port costs a copy. Multiplexers and registers around the memory are not counted.
    """
    if style not in ("auto", "block", "distributed"):
        raise ValueError(f"style is {style!r}; it must be auto, block or distributed")
    primitives = [] if style == "distributed" else list(_BLOCK_RAMS[fpga_family])
    primitives += [] if style == "block" else _LUT_RAMS[fpga_family]
    lane_bits = granularity or width
    choices = [_tile(each, width // lane_bits, lane_bits, depth) for each in primitives]
    return min(choices, key=lambda choice: choice[0])[1]


def _tile(primitive: _Primitive, lanes: int, lane_bits: int, depth: int) -> tuple[float, Resources]:
    banks = ceil(depth / primitive.depth)
    enable_bits = min(primitive.width, _BLOCK_BYTE_BITS)
    enables = banks * lanes * ceil(lane_bits / enable_bits)
    count = ceil(enables * enable_bits / primitive.width)
    cost: float = count * primitive.cost
    if primitive.size.lut and primitive.cost == 8:
        # 7-series LUT RAM is charged mostly by the bits in use.
        cost = count + 7 * banks * lanes * lane_bits / primitive.width
    if banks > 1:
        cost += ((banks - 1) * lanes * lane_bits + banks * lanes) / 2
    return cost, Resources(lut=count * primitive.size.lut, bram=count * primitive.size.bram)


def multiplier_dsps(a_bits: int, b_bits: int, fpga_family: str, *, signed: bool = True) -> int:
    """The DSP blocks for a product of two variables, all of whose bits are used."""
    wide, narrow = max(a_bits, b_bits), min(a_bits, b_bits)
    if fpga_family == "ecp5":
        return ceil(wide / 18) * ceil(narrow / 18) if narrow >= 2 else 0
    if narrow < 2 or wide + narrow < 9:
        return 0
    # A DSP48E1 is 25 by 18 and signed, and Yosys cuts what exceeds that into 17-bit pieces.
    wide, narrow = wide + (not signed), narrow + (not signed)
    return (1 + ceil(max(0, wide - 25) / 17)) * (1 + ceil(max(0, narrow - 18) / 17))
