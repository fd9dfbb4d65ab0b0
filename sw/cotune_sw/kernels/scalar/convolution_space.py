"""The schedules of a convolution that are worth considering."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from cotune_hw.config import CoreConfig
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.machine import DATA_CACHE_BYTES, REGISTERS
from cotune_sw.kernels.plan import (
    Specialiser,
    register,
)
from cotune_sw.kernels.scalar import estimate
from cotune_sw.kernels.scalar.block_plan import (
    BlockPlan,
    as_column,
    convolution_rescaling,
    is_pointwise,
)
from cotune_sw.kernels.scalar.convolution_plans import NaivePlan, tiled_plan
from cotune_sw.kernels.scalar.passes import PassPlan
from cotune_sw.kernels.scalar.winograd import MOST_SUMS, WinogradPlan
from cotune_sw.kernels.schedule import (
    Block,
    Hold,
    Naive,
    Outer,
    Passes,
    Rescaling,
    Schedule,
    Staging,
    Tiled,
    Winograd,
)
from cotune_sw.operators import Convolution, DType

_BLOCKS_KEPT = 8
# For one block of filters. A larger tile gains next to nothing, and takes longer to measure.
_TILE_PRODUCTS = 40_000
# Code that reads in place depends on the input's width, so it is measured on whole rows of tiles.
# Where those take more products than this, a copy costs little beside them.
_IN_PLACE_BAND_PRODUCTS = 400_000
_MOST_PAIRED_WEIGHTS = 2**22  # pairing doubles the memory that they take
_BLOCK_SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 32)
_TURN_PRODUCTS = {DType.INT8: 300, DType.FLOAT32: 450}  # about 3 KB of code
_DEEP_FILTER_BYTES = 1024
_PASS_BLOCKS_KEPT = 2
_PASS_PIXELS, _PASS_FILTERS, _PASS_CHANNELS = (16, 36), (16, 64), (16, 32, 64)
_WINDOW_PRODUCTS = {DType.INT8: 450, DType.FLOAT32: 1100}


def _schedules(operator: Convolution, core: CoreConfig) -> list[Schedule]:
    """Legal schedules, by their estimated cycles."""
    estimates = _tiled_schedules(operator) | _winograd_schedules(operator)
    estimates |= _pass_schedules(as_column(operator))
    estimates |= {
        it: tiled_plan(operator, it).rough_cycles() for it in gemm_ladder(operator).values()
    }
    return sorted(estimates, key=estimates.__getitem__)


def gemm_ladder(operator: Convolution) -> dict[str, Tiled]:
    """im2col and a GEMM that is naive, then tiled for the cache, then also register-blocked.

    It is empty for a layer that is no such GEMM, or has too few channels to tile.
    """
    operator = as_column(operator)
    height, width, filters = operator.output_shape
    channels, rescaling = operator.input_shape.channels, convolution_rescaling(operator)
    if operator.groups > 1 or channels < 2 * _PASS_CHANNELS[0]:
        return {}
    depth = _divisor(channels, _PASS_CHANNELS[0])
    rows, columns = _tile_shape(height, width, Block(), _PASS_PIXELS[0])
    tiled = Tiled(Block(), rows, columns, "im2col", "filters", rescaling, Passes(16, depth))
    lanes = _divisor(16, min(filters, 4))
    block = Block(_divisor(rows, 4 // (across := _divisor(columns, 4))), across, lanes)
    ladder = {
        "naive": Tiled(Block(), 1, 1, "im2col", rescaling=rescaling),
        "tiled": tiled,
        "register-blocked": replace(tiled, block=replace(block, unroll=_divisor(depth, 8))),
    }
    return ladder if _is_legal(PassPlan(operator, ladder["register-blocked"])) else {}


def _pass_schedules(operator: Convolution) -> dict[Schedule, float]:
    """For layers so deep that a tile's input would crowd the cache."""
    height, width, filters = operator.output_shape
    channels, rescaling = operator.input_shape.channels, convolution_rescaling(operator)
    if operator.groups > 1 or operator.weights[0].nbytes < _DEEP_FILTER_BYTES:
        return {}
    taps = math.prod(operator.window.kernel)
    scale = 1 if taps > 1 else 8 if height * width > 1 else 32
    depths = {_divisor(channels, min(scale * most, channels // 2)) for most in _PASS_CHANNELS}
    plans = []
    for depth in sorted(depths - {1}):
        first = Tiled(Block(), 1, 1, "copy", passes=Passes(1, depth))
        for block in _best_blocks(PassPlan(operator, first).one_pass.operator)[:_PASS_BLOCKS_KEPT]:
            for pixels, most in itertools.product(_PASS_PIXELS, _PASS_FILTERS):
                passes = Passes(
                    block.filters * math.ceil(min(most, filters) / block.filters), depth
                )
                rows, columns = _tile_shape(height, width, block, pixels)
                schedule = Tiled(block, rows, columns, "copy", "filters", rescaling, passes)
                plans.append(PassPlan(operator, schedule))
    return {it.schedule: it.rough_cycles() for it in plans if _is_legal(it) and _fits(it.one_pass)}


def _tile_shape(height: int, width: int, block: Block, pixels: int) -> tuple[int, int]:
    """The rows and columns of a tile of whole blocks, nearly square and of about so many pixels."""
    across = math.ceil(min(width, math.isqrt(pixels)) / block.columns) * block.columns
    return max(min(height, pixels // across) // block.rows, 1) * block.rows, across


def _winograd_schedules(operator: Convolution) -> dict[Schedule, float]:
    rescaling = convolution_rescaling(operator)
    filters, *_, channels = operator.weights.shape
    plans = (
        WinogradPlan(
            operator,
            Winograd(size, rows, columns, lanes, _divisor(channels, 16), rescaling),
        )
        for size in get_args(Winograd.__annotations__["size"])
        for rows, columns in itertools.product(range(1, 5), repeat=2)
        if rows * columns <= 4
        for lanes in _sides(filters, min(MOST_SUMS // (rows * columns), 8))[-2:]
    )
    return {plan.schedule: plan.rough_cycles() for plan in plans if _is_legal(plan)}


def _best_blocks(operator: Convolution) -> list[Block]:
    rescaling = convolution_rescaling(operator)
    smallest = (
        BlockPlan(operator, Tiled(block, block.rows, block.columns, "copy", rescaling=rescaling))
        for block in _blocks(operator)
    )
    ranked = sorted(filter(_is_legal, smallest), key=_block_cost)
    return [plan.schedule.block for plan in itertools.islice(filter(_fits, ranked), _BLOCKS_KEPT)]


def _tiled_schedules(operator: Convolution) -> dict[Schedule, float]:
    """The best few blocks, each in many tilings."""
    operator = as_column(operator)
    rescaling, best = convolution_rescaling(operator), _best_blocks(operator)
    plans = (
        BlockPlan(operator, schedule)
        for block in best or [Block()]
        for schedule in _tilings(operator, block, rescaling)
    )
    return {
        plan.schedule: estimate.total_cycles(plan)
        for plan in plans
        if _is_legal(plan) and (_fits(plan) or not best)
    }


def _is_legal(plan: BlockPlan | PassPlan | WinogradPlan) -> bool:
    try:
        plan.check()
    except Unsupported:
        return False
    return True


def _fits(plan: BlockPlan) -> bool:
    return plan.registers_needed <= plan.registers


def _block_cost(plan: BlockPlan) -> float:
    return estimate.block_count(plan) * estimate.block_cycles(plan) + estimate.code_bytes(plan)


def _blocks(operator: Convolution) -> Iterator[Block]:
    height, width, filters = operator.output_shape
    filters //= operator.groups
    _, kernel_rows, kernel_columns, depth = operator.weights.shape
    dtype, registers = operator.dtype, REGISTERS[operator.dtype]
    may_pair = dtype is DType.INT8 and operator.weights.size <= _MOST_PAIRED_WEIGHTS
    sides = _sides(height, 6), _sides(width, 32), _sides(filters, 16)
    fewest_outputs = min(math.prod(map(max, sides)), 24) // 3
    for rows, columns, lanes in itertools.product(*sides):
        outputs = rows * columns * lanes
        block = Block(rows, columns, lanes)
        whole = operator.weights[0].size
        if whole * lanes < registers - 6 and whole * outputs <= _WINDOW_PRODUCTS[dtype]:
            yield replace(block, unroll=depth, taps="window", hold="weights")
        if not fewest_outputs <= outputs <= registers - 4:
            continue
        room = _TURN_PRODUCTS[dtype] // outputs
        held: Hold = "inputs" if rows * columns <= lanes else "weights"
        run = depth
        if operator.groups == 1 and operator.window.dilation.x == 1:
            run *= kernel_columns
        yield replace(block, unroll=_divisor(run, room), hold=held)
        if may_pair and lanes % 2 == 0 and run % 2 == 0:
            yield replace(
                block,
                unroll=2 * _divisor(run // 2, room // 2),
                hold="inputs" if 2 * rows * columns <= lanes else "weights",
                paired=True,
            )
        for hold in get_args(Hold):
            if kernel_columns > 1:
                yield replace(
                    block, unroll=_divisor(depth, room // kernel_columns), taps="row", hold=hold
                )
            if kernel_rows > 1 and depth <= 4:
                yield replace(block, taps="window", hold=hold)


def _sides(size: int, most: int) -> list[int]:
    """Block sides, less those that take as many blocks as a smaller side."""
    sides = {math.ceil(size / math.ceil(size / side)) for side in _BLOCK_SIDES if side <= most}
    return sorted(sides)


def _divisor(number: int, most: int) -> int:
    return max(divisor for divisor in range(1, max(most, 1) + 1) if number % divisor == 0)


def _tilings(operator: Convolution, block: Block, rescaling: Rescaling) -> Iterator[Tiled]:
    height, width, _ = operator.output_shape
    window = operator.window
    stagings: list[Staging] = ["in_place"] if is_pointwise(operator) else ["in_place", "copy"]
    if math.prod(window.kernel) > 1 and operator.groups == 1:
        stagings.append("im2col")
    orders: list[Outer] = ["filters"]
    if len(operator.weights) > block.filters and operator.weights.nbytes <= DATA_CACHE_BYTES // 2:
        orders.append("pixels")
    block_products = block.rows * block.columns * block.filters * operator.weights[0].size
    for down, across in itertools.product(
        _block_counts(height, block.rows, 128 if width == 1 else 8),
        _block_counts(width, block.columns, 64),
    ):
        if down * across == 1 or down * across * block_products <= _TILE_PRODUCTS:
            band_products = down * block_products * operator.groups * width / block.columns
            for staging, outer in itertools.product(stagings, orders):
                if staging == "in_place" and width > 1 and band_products > _IN_PLACE_BAND_PRODUCTS:
                    continue
                yield Tiled(
                    block, down * block.rows, across * block.columns, staging, outer, rescaling
                )


def _block_counts(size: int, block_side: int, most: int) -> list[int]:
    """How many blocks make one side of a tile of at most `most` pixels."""
    blocks = math.ceil(size / block_side)
    counts = {min(2**power, blocks) for power in range(8) if 2**power * block_side <= most}
    return sorted(counts | {1})


register(
    Convolution,
    Specialiser(
        {Naive: NaivePlan, Tiled: tiled_plan, Winograd: WinogradPlan},
        _schedules,
        as_column,
        convolution_rescaling,
    ),
)
