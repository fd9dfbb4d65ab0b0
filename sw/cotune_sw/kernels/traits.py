"""What a search and a slicer need to know about a kernel without running it."""

import math
from dataclasses import replace

from cotune_sw.kernels import estimate, extended
from cotune_sw.kernels.block_plan import BlockPlan, as_column, convolution_rescaling
from cotune_sw.kernels.elementwise import add_rescaling
from cotune_sw.kernels.extended import Grain, tile_grain
from cotune_sw.kernels.machine import (
    DATA_CACHE_BYTES,
    INSTRUCTION_CACHE_BYTES,
    MISS_CYCLES_PER_BYTE,
)
from cotune_sw.kernels.passes import PassPlan
from cotune_sw.kernels.schedule import (
    Extended,
    Naive,
    Rescaling,
    Schedule,
    Tiled,
    Unrolled,
    Winograd,
)
from cotune_sw.kernels.winograd import WinogradPlan
from cotune_sw.operators import Add, Convolution, DType, Operator, Pool, Shape, Softmax, Standalone

_NEGLIGIBLE_SHARE = 0.025
_TABLE_WARMING_ELEMENTS = 1024


def as_seen(operator: Operator) -> Operator:
    """The operator with the shape that its kernels' loops see. The bytes are the same."""
    height, width, channels = operator.input_shape
    match operator:
        case Convolution():
            return as_column(operator)
        case Pool() | Standalone():
            return operator
        case Softmax():
            return replace(operator, input_shape=Shape(height * width, 1, channels))
        case _:
            return replace(operator, input_shape=Shape(height * width * channels, 1, 1))


def rescaling_of(operator: Operator) -> Rescaling:
    """The cheapest exact rescaling. It is all that a schedule's legality owes to constants."""
    if isinstance(operator, Convolution):
        return convolution_rescaling(operator)
    return add_rescaling(operator) if isinstance(operator, Add) else "general"


def rough_cycles(operator: Operator, schedule: Schedule) -> float:
    """For ordering schedules and sizing slices; no reported figure rests on it."""
    if isinstance(schedule, Extended):
        return extended.plan(operator, schedule).rough_cycles()
    is_naive = isinstance(schedule, Naive)
    match operator:
        case Convolution() if isinstance(schedule, Tiled) and schedule.passes:
            return PassPlan(as_column(operator), schedule).rough_cycles()
        case Convolution() if isinstance(schedule, Tiled):
            return estimate.total_cycles(BlockPlan(as_column(operator), schedule))
        case Convolution() if isinstance(schedule, Winograd):
            return WinogradPlan(operator, schedule).rough_cycles()
        case Convolution():
            taps = math.prod(operator.window.kernel)
            per_output = 40 + 6 * taps + 9 * operator.weights[0].size
            return math.prod(operator.output_shape) * per_output
        case Pool():
            per_output = 10 + (10 if is_naive else 4) * math.prod(operator.window.kernel)
            return math.prod(operator.output_shape) * per_output
        case Softmax():
            return math.prod(operator.input_shape) * 60
        case Standalone():
            return operator.rough_cycles
        case Add() if operator.dtype is DType.INT8:
            return math.prod(operator.input_shape) * (60 if is_naive else 20)
        case _:
            return math.prod(operator.input_shape) * 5 * operator.dtype.size_bytes


def cost_shares(operator: Operator, schedule: Schedule) -> dict[str, float]:
    """What the rough count is made of, and how near the kernel is to spilling, for a cost model."""
    rough = rough_cycles(operator, schedule)
    shares = {"inner loops": fewest_cycles(operator, schedule) / rough}
    if isinstance(operator, Convolution) and isinstance(schedule, Tiled) and not schedule.passes:
        plan = BlockPlan(as_column(operator), schedule)
        shares["overhead"] = estimate.overhead_cycles(plan) / rough
        shares["registers"] = plan.registers_needed / plan.registers
        shares["code"] = math.log2(estimate.code_bytes(plan) / INSTRUCTION_CACHE_BYTES)
        shares["tile"] = math.log2(estimate.tile_bytes(plan) / DATA_CACHE_BYTES)
        shares["weights"] = math.log2(estimate.weight_bytes(plan) / DATA_CACHE_BYTES)
    return shares


def fewest_cycles(operator: Operator, schedule: Schedule) -> int:
    """A lower bound, for a core that starts at most one instruction a cycle."""
    if isinstance(operator, Convolution) and isinstance(schedule, Tiled):
        if schedule.passes:
            return PassPlan(as_column(operator), schedule).fewest_instructions()
        return estimate.fewest_instructions(BlockPlan(as_column(operator), schedule))
    if isinstance(operator, Convolution) and isinstance(schedule, Winograd):
        return WinogradPlan(operator, schedule).fewest_instructions()
    return 0


def grains(operator: Operator, schedule: Schedule) -> tuple[Grain | None, ...]:
    """For the rows, columns and channels of the output, as seen. None cannot be sliced."""
    if isinstance(schedule, Extended):
        return extended.plan(operator, schedule).grains()
    match operator:
        case Convolution() | Pool():
            rows, columns = (_pixel_grain(operator, schedule, axis) for axis in (0, 1))
            if isinstance(schedule, Tiled) and schedule.staging == "in_place":
                # Its code, and which of its rows collide in the cache, depend on the width.
                return rows, None, _filter_grain(operator, schedule)
            return rows, columns, _filter_grain(operator, schedule)
        case Softmax():
            return Grain(1, max(_TABLE_WARMING_ELEMENTS // operator.input_shape[2], 2)), None, None
        case Standalone():
            least = max(_TABLE_WARMING_ELEMENTS * operator.rows // operator.output[1], 2)
            return Grain(8 if least > 8 else 1, least), None, None
        case _:
            unroll = schedule.unroll if isinstance(schedule, Unrolled) else 1
            return Grain(4 * unroll, _TABLE_WARMING_ELEMENTS), None, None


def _pixel_grain(operator: Convolution | Pool, schedule: Schedule, axis: int) -> Grain:
    stride, padding = operator.window.stride[axis], operator.window.padding[2 * axis : 2 * axis + 2]
    before, after = (math.ceil(side / stride) for side in padding)
    if isinstance(schedule, Winograd):
        tile = schedule.size * (schedule.rows, schedule.columns)[axis]
        return tile_grain(operator.window, axis, tile)
    if not isinstance(schedule, Tiled):
        return tile_grain(operator.window, axis, 1)
    tile = (schedule.tile_rows, schedule.tile_columns)[axis]
    if schedule.staging == "in_place" and before + after:
        # The smallest slice is two tiles, so the next is twice that: noise is then scaled up less.
        return Grain(2 * tile, math.ceil(before / tile) * tile + max(after, 1))
    return tile_grain(operator.window, axis, tile)


def _filter_grain(operator: Convolution | Pool, schedule: Schedule) -> Grain | None:
    if isinstance(operator, Pool):
        return None
    step = getattr(schedule.block if isinstance(schedule, Tiled) else schedule, "filters", 1)
    if (groups := operator.groups) > 1:
        has_many_filters = len(operator.weights) >= 4 * step * groups
        return Grain(step * groups, step * groups) if has_many_filters else None
    if not isinstance(schedule, Tiled):
        return Grain(step, step)
    if schedule.passes:
        return Grain(schedule.passes.filters, schedule.passes.filters)
    # A few filters stay in the cache from tile to tile where all of them would not. Where that
    # could matter, even the smallest slice must overflow the cache as the layer does.
    plan = BlockPlan(operator, schedule)
    weight_bytes = estimate.weight_bytes(plan)
    passes = estimate.weight_passes(plan)
    refetching = (passes - 1) * weight_bytes * MISS_CYCLES_PER_BYTE
    is_negligible = refetching < _NEGLIGIBLE_SHARE * estimate.total_cycles(plan)
    if is_negligible or weight_bytes < DATA_CACHE_BYTES / 2:
        return Grain(step, step)
    overflowing = math.ceil(1.5 * DATA_CACHE_BYTES * len(operator.weights) / weight_bytes)
    return Grain(step, max(step, overflowing))
