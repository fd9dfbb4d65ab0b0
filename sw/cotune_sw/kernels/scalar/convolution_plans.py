"""A convolution under each kind of scalar schedule: its kernel, rough cost and slices."""

import math
from functools import cached_property

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.machine import (
    DATA_CACHE_BYTES,
    INSTRUCTION_CACHE_BYTES,
    MISS_CYCLES_PER_BYTE,
)
from cotune_sw.kernels.plan import Grain, Grains, Plan, filter_grain, tile_grain
from cotune_sw.kernels.scalar import estimate
from cotune_sw.kernels.scalar.block_plan import BlockPlan, as_column, pixel_grains
from cotune_sw.kernels.scalar.convolution import naive_convolution, tiled_convolution
from cotune_sw.kernels.scalar.passes import PassPlan
from cotune_sw.kernels.schedule import Naive, Tiled
from cotune_sw.operators import Convolution

_NEGLIGIBLE_SHARE = 0.025


class NaivePlan(Plan[Convolution, Naive]):
    def kernel(self) -> Kernel:
        return naive_convolution(self.operator)

    def grains(self) -> Grains:
        pixels = (tile_grain(self.operator.window, axis, 1) for axis in (0, 1))
        return *pixels, filter_grain(self.operator, 1)


class OnePassPlan(Plan[Convolution, Tiled]):
    @cached_property
    def _blocks(self) -> BlockPlan:
        return BlockPlan(as_column(self.operator), self.schedule)

    def kernel(self) -> Kernel:
        return tiled_convolution(self.operator, self.schedule)

    def rough_cycles(self) -> float:
        return estimate.total_cycles(self._blocks)

    def fewest_cycles(self) -> int:
        return estimate.fewest_instructions(self._blocks)

    def cost_shares(self) -> dict[str, float]:
        """With how near the kernel is to spilling registers and caches."""
        blocks = self._blocks
        return super().cost_shares() | {
            "overhead": estimate.overhead_cycles(blocks) / self.rough_cycles(),
            "registers": blocks.registers_needed / blocks.registers,
            "code": math.log2(estimate.code_bytes(blocks) / INSTRUCTION_CACHE_BYTES),
            "tile": math.log2(estimate.tile_bytes(blocks) / DATA_CACHE_BYTES),
            "weights": math.log2(estimate.weight_bytes(blocks) / DATA_CACHE_BYTES),
        }

    def grains(self) -> Grains:
        return *pixel_grains(self.operator, self.schedule), self._filter_grain()

    def _filter_grain(self) -> Grain | None:
        operator, step = self.operator, self.schedule.block.filters
        # A few filters stay in the cache from tile to tile where all of them would not. Where that
        # could matter, even the smallest slice must overflow the cache as the layer does.
        weight_bytes = estimate.weight_bytes(self._blocks)
        refetching = (
            (estimate.weight_passes(self._blocks) - 1) * weight_bytes * MISS_CYCLES_PER_BYTE
        )
        is_negligible = refetching < _NEGLIGIBLE_SHARE * self.rough_cycles()
        if operator.groups > 1 or is_negligible or weight_bytes < DATA_CACHE_BYTES / 2:
            return filter_grain(operator, step)
        overflowing = math.ceil(1.5 * DATA_CACHE_BYTES * len(operator.weights) / weight_bytes)
        return Grain(step, max(step, overflowing))


def tiled_plan(operator: Convolution, schedule: Tiled) -> Plan:
    if schedule.passes:
        return PassPlan(as_column(operator), schedule)
    return OnePassPlan(operator, schedule)
