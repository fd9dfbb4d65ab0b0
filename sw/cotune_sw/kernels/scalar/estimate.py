"""A rough count of a convolution's cycles. It orders schedules; no reported figure rests on it."""

import math

import numpy as np

from cotune_hw.config import LINE_BYTES
from cotune_sw.kernels.machine import (
    DATA_CACHE_BYTES,
    DATA_CACHE_WAYS,
    FLOAT_LATENCY,
    INSTRUCTION_CACHE_BYTES,
    MISS_CYCLES,
    MISS_CYCLES_PER_BYTE,
    STREAM_CYCLES_PER_BYTE,
)
from cotune_sw.kernels.scalar.block_plan import BlockPlan
from cotune_sw.kernels.scalar.staging import unit_bytes

_FINISH_INSTRUCTIONS = {"folded": 9, "short": 10, "general": 28}
_BLOCK_OVERHEAD_CYCLES = 25
_TILE_OVERHEAD_CYCLES = 80
_GATHERED_RUN_CYCLES = 30
_COPY_CYCLES = 3


def total_cycles(plan: BlockPlan) -> float:
    return block_count(plan) * block_cycles(plan) + overhead_cycles(plan)


def cycles_in_passes(one_pass: BlockPlan, passes: int, packings: int, sums_bytes: int) -> float:
    """For a layer whose tiles pack each pass's input `packings` times, for different filters."""
    block, blocks, tiles = one_pass.schedule.block, block_count(one_pass), _tiles(one_pass)
    outputs, finishing = block.rows * block.columns * block.filters, _finish_instructions(one_pass)
    packed, weights = tile_bytes(one_pass), weight_bytes(one_pass)
    lost = lost_share(packed + sums_bytes + 2 * weights / one_pass.filter_blocks)
    runs = math.prod(one_pass.patch) if one_pass.schedule.staging == "copy" else _runs(one_pass)
    packing = _copy_cycles(one_pass, runs) + 2 * packed * MISS_CYCLES_PER_BYTE
    missed = lost * (packed * one_pass.filter_blocks + sums_bytes * packings)
    each_tile = (
        packings * packing + missed * MISS_CYCLES_PER_BYTE + weights * STREAM_CYCLES_PER_BYTE
    )
    each_pass = blocks * (block_cycles(one_pass) - finishing + 2 * outputs) + tiles * each_tile
    return passes * each_pass + blocks * (finishing + 4 * outputs)


def block_cycles(plan: BlockPlan) -> float:
    """One block, with warm caches and no spills."""
    block, products = plan.schedule.block, plan.turn.product_count
    turn = _turn_instructions(plan) + _conflict_cycles(plan)
    outputs = block.rows * block.columns * block.filters
    if plan.operator.dtype.is_floating:
        turn = max(turn, FLOAT_LATENCY * products / outputs)
    if not plan.loops:
        return turn + _finish_instructions(plan) + _BLOCK_OVERHEAD_CYCLES
    cycles = turn
    for loop in reversed(plan.loops):
        cycles = loop.turns * (cycles + 4 + plan.pointers) + 4
    return cycles + outputs + _finish_instructions(plan) + _BLOCK_OVERHEAD_CYCLES


def code_bytes(plan: BlockPlan) -> float:
    return 4 * (_turn_instructions(plan) + _finish_instructions(plan) + 250)


def block_count(plan: BlockPlan) -> int:
    (height, width, _), block = plan.operator.output_shape, plan.schedule.block
    pixel_blocks = math.ceil(height / block.rows) * math.ceil(width / block.columns)
    return pixel_blocks * plan.filter_blocks * plan.operator.groups


def fewest_instructions(plan: BlockPlan) -> int:
    """A lower bound: the loads, multiplications and additions of the innermost loops."""
    turns = math.prod(loop.turns for loop in plan.loops)
    return int(block_count(plan) * turns * _turn_instructions(plan))


def overhead_cycles(plan: BlockPlan) -> float:
    """Everything but the blocks: loops over tiles, copies and cache misses."""
    operator, tile = plan.operator, plan.tile
    height, width, _ = operator.output_shape
    down, across = math.ceil(height / tile.y), math.ceil(width / tile.x)
    gathered = down * across * plan.gathers
    if plan.schedule.staging == "in_place":
        top, bottom, left, right = (side > 0 for side in operator.window.padding)
        gathered -= plan.gathers * max(down - top - bottom, 0) * max(across - left - right, 0)
    return (
        down * across * _TILE_OVERHEAD_CYCLES
        + gathered * _copy_cycles(plan, _runs(plan))
        + _miss_cycles(plan, down * across)
    )


def _tiles(plan: BlockPlan) -> int:
    height, width, _ = plan.operator.output_shape
    return math.ceil(height / plan.tile.y) * math.ceil(width / plan.tile.x)


def _runs(plan: BlockPlan) -> int:
    """The separate pieces of input that one tile copies."""
    if plan.schedule.staging == "im2col":
        return math.prod(plan.tile) * math.prod(plan.operator.window.kernel)
    return plan.patch.y


def _copy_cycles(plan: BlockPlan, runs: int) -> float:
    units = tile_bytes(plan) / unit_bytes(plan.operator)
    return units * _COPY_CYCLES + runs * _GATHERED_RUN_CYCLES


def weight_bytes(plan: BlockPlan) -> int:
    """The packed constants."""
    operator = plan.operator
    return operator.weights.nbytes * (1 + plan.schedule.block.paired) + 16 * len(operator.weights)


def weight_passes(plan: BlockPlan) -> int:
    """How often the loops go through all of the weights."""
    (height, width, _), block = plan.operator.output_shape, plan.schedule.block
    rows, columns = plan.tile if plan.schedule.outer == "filters" else (block.rows, block.columns)
    return math.ceil(height / rows) * math.ceil(width / columns)


def _turn_instructions(plan: BlockPlan) -> float:
    each = 3.5 if plan.schedule.block.paired else 1 if plan.operator.dtype.is_floating else 2
    return each * plan.turn.product_count + plan.turn.load_count


def _conflict_cycles(plan: BlockPlan) -> float:
    """Rows a power of two apart can evict each other within one turn."""
    addresses = plan.input_offsets * plan.operator.dtype.size_bytes
    if addresses[-1, -1] < DATA_CACHE_BYTES // DATA_CACHE_WAYS:
        return 0
    sets = DATA_CACHE_BYTES // DATA_CACHE_WAYS // LINE_BYTES
    crowds = np.bincount(np.unique(addresses // LINE_BYTES) % sets)
    # A set that is just full still loses a line whenever weights or the stack pass through it.
    evicted = (
        crowds[crowds > DATA_CACHE_WAYS].sum() + 0.02 * crowds[crowds == DATA_CACHE_WAYS].sum()
    )
    # Holding weights walks down each column of inputs, so it comes back to a line for each value.
    comes_back = plan.schedule.block.hold == "weights" or plan.schedule.block.unroll > 1
    return MISS_CYCLES * evicted * (plan.turn.load_count / crowds.sum() if comes_back else 1)


def _finish_instructions(plan: BlockPlan) -> int:
    block, operator = plan.schedule.block, plan.operator
    if not operator.dtype.is_floating:
        each = _FINISH_INSTRUCTIONS[plan.schedule.rescaling] + block.paired
    else:
        each = 1 + 3 * sum(map(math.isfinite, operator.clamp))
    return block.filters * (block.rows * block.columns * each + 4)


def tile_bytes(plan: BlockPlan) -> int:
    operator, pixels = plan.operator, math.prod(plan.patch)
    if plan.schedule.staging == "im2col":
        pixels = math.prod(plan.tile) * math.prod(operator.window.kernel)
    return pixels * operator.input_shape.channels * operator.dtype.size_bytes


def lost_share(working_bytes: float) -> float:
    """How much of a working set leaves the cache before its next use."""
    return min(max(working_bytes / DATA_CACHE_BYTES - 0.7, 0) / 0.8, 1)


def _miss_cycles(plan: BlockPlan, tiles: int) -> float:
    operator = plan.operator
    weights, tile = weight_bytes(plan), tile_bytes(plan)
    filter_blocks = plan.filter_blocks * operator.groups
    input_bytes = math.prod(operator.input_shape) * operator.dtype.size_bytes
    # Neighbouring tiles share rows, which last only if a whole band of the input fits.
    band = plan.patch.y * input_bytes / operator.input_shape.height
    missed = input_bytes + max(tiles * tile - input_bytes, 0) * lost_share(band + tile + weights)
    if plan.schedule.outer == "filters":
        lost = lost_share(tile + 2 * weights / filter_blocks)
        missed += tiles * tile * (filter_blocks - 1) * lost
    streamed = weights * (1 + (weight_passes(plan) - 1) * lost_share(weights + tile))
    code = code_bytes(plan)
    missed += code + block_count(plan) * 2 * max(code - INSTRUCTION_CACHE_BYTES, 0)
    return missed * MISS_CYCLES_PER_BYTE + streamed * STREAM_CYCLES_PER_BYTE
