"""A convolution under a schedule: strides, loops, the order of products, and what they need."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.machine import IMMEDIATE_BYTES, REGISTERS
from cotune_sw.kernels.plan import (
    Grain,
    Grains,
    tile_grain,
)
from cotune_sw.kernels.scalar.finish import Finish, cheapest_rescaling
from cotune_sw.kernels.scalar.products import Turn
from cotune_sw.kernels.schedule import Rescaling, Tiled
from cotune_sw.operators import NO_PADDING, UNIT, Convolution, DType, Pair, Shape

MOST_PRODUCTS = 2048  # in one turn of the innermost loop; more would only overflow the cache
_VALUES_IN_FLIGHT = 2  # loaded early, or multiplied and not yet added


class Loop(NamedTuple):
    """One axis of the sum over a window, with its steps in elements."""

    turns: int
    input_step: int
    weight_step: int  # within one filter as the operator holds it


def is_pointwise(operator: Convolution) -> bool:
    window = operator.window
    return window.kernel == window.stride == UNIT and window.padding == NO_PADDING


def as_column(operator: Convolution) -> Convolution:
    """A pointwise convolution as one column of pixels, so that blocks ignore the rows' ends."""
    height, width, channels = operator.input_shape
    if not is_pointwise(operator):
        return operator
    return replace(operator, input_shape=Shape(height * width, 1, channels))


def pixel_grains(operator: Convolution, schedule: Tiled) -> Grains:
    """Of a tiled kernel's rows and columns."""
    window, tile = operator.window, schedule.tile_rows
    if schedule.staging != "in_place":
        return tile_grain(window, 0, tile), tile_grain(window, 1, schedule.tile_columns)
    # Its code, and which of its rows collide in the cache, depend on the width.
    before, after = (math.ceil(side / window.stride.y) for side in window.padding[:2])
    if not before + after:
        return tile_grain(window, 0, tile), None
    # The smallest slice is two tiles, so the next is twice that: noise is then scaled up less.
    return Grain(2 * tile, math.ceil(before / tile) * tile + max(after, 1)), None


def convolution_rescaling(operator: Convolution) -> Rescaling:
    if operator.rescale is None:
        return "general"
    largest_bias = int(np.abs(operator.bias.astype(np.int64)).max())
    return cheapest_rescaling(operator.rescale, operator.weights[0].size * 128 * 255 + largest_bias)


def strided_offsets(axes: Iterable[tuple[int, int]]) -> np.ndarray:
    """The offsets that nested loops visit, given each one's turns and step, outermost first."""
    offsets = np.zeros(1, np.int64)
    for turns, step in axes:
        offsets = (offsets[:, None] + np.arange(0, turns * step, step)).ravel()
    return offsets


def anchors(offsets: Iterable[int], dtype: DType) -> dict[int, int]:
    """For each offset, the offset of a pointer from which one instruction reaches it."""
    span = IMMEDIATE_BYTES // dtype.size_bytes
    ordered = sorted(set(offsets))
    if ordered[-1] < span // 2:
        return dict.fromkeys(ordered, 0)
    result, anchor = {}, ordered[0] + span // 2
    for offset in ordered:
        if offset >= anchor + span // 2:
            anchor = offset + span // 2
        result[offset] = anchor
    return result


@dataclass(frozen=True, eq=False)
class BlockPlan:
    """`operator` is as `as_column` gives it. Offsets and pitches count elements."""

    operator: Convolution
    schedule: Tiled

    def check(self) -> None:
        """Raises `Unsupported` if the schedule does not suit the operator's shape."""
        block, shape = self.schedule.block, self.operator.output_shape
        for name, size, limit in (
            ("rows", block.rows, shape.height),
            ("columns", block.columns, shape.width),
            ("filters", block.filters, self.group_filters),
        ):
            if size > limit:
                raise Unsupported(f"the block has {size} {name}; this layer has only {limit}")
        if self._axes[-1].turns % block.unroll:
            raise Unsupported(
                f"unroll is {block.unroll}; it must divide the {self._axes[-1].turns} "
                "terms of the innermost loop"
            )
        if (count := block.rows * block.columns * block.filters * self.turn.terms) > MOST_PRODUCTS:
            raise Unsupported(f"{count} products are unrolled; the limit is {MOST_PRODUCTS}")
        if block.paired and (
            self.operator.rescale is None or block.filters % 2 or self.turn.terms % 2
        ):
            raise Unsupported("pairing needs int8, and even numbers of filters and unrolled terms")
        if self.schedule.staging == "in_place" and self.gathers and self.patch.x > self._width:
            raise Unsupported(
                f"a tile at the border is {self.patch.x} pixels wide; "
                f"to be read in place it must be at most {self._width}"
            )

    @property
    def group_filters(self) -> int:
        return len(self.operator.weights) // self.operator.groups

    @property
    def filter_blocks(self) -> int:
        """In one group. The last one overlaps its neighbour unless the sizes divide."""
        return math.ceil(self.group_filters / self.schedule.block.filters)

    @cached_property
    def finish(self) -> Finish:
        return Finish.of(self.operator, self.schedule.rescaling)

    @cached_property
    def tile(self) -> Pair:
        height, width, _ = self.operator.output_shape
        return Pair(min(self.schedule.tile_rows, height), min(self.schedule.tile_columns, width))

    @cached_property
    def patch(self) -> Pair:
        """The input pixels under a whole tile."""
        return self.operator.window.patch(self.tile)

    @property
    def gathers(self) -> bool:
        """Whether any tile is copied to scratch memory."""
        return self.schedule.staging != "in_place" or self.operator.window.padding != NO_PADDING

    @cached_property
    def pitch(self) -> int:
        """From one row to the next in what the blocks read."""
        taps = math.prod(self.operator.window.kernel)
        pixels = {"in_place": self._width, "copy": self.patch.x, "im2col": self.tile.x * taps}
        return pixels[self.schedule.staging] * self.operator.input_shape.channels

    @property
    def scratch_elements(self) -> int:
        rows = self.tile.y if self.schedule.staging == "im2col" else self.patch.y
        return rows * self.pitch * self.gathers

    @cached_property
    def pixel_step(self) -> Pair:
        """From one output pixel's window to the next."""
        window, channels = self.operator.window, self.operator.input_shape.channels
        if self.schedule.staging == "im2col":
            return Pair(self.pitch, math.prod(window.kernel) * channels)
        return Pair(window.stride.y * self.pitch, window.stride.x * channels)

    @cached_property
    def loops(self) -> list[Loop]:
        """The loops that remain after unrolling, outermost first."""
        unroll, (turns, input_step, weight_step) = self.schedule.block.unroll, self._axes[-1]
        outer = self._axes[: len(self._axes) - len(self.unrolled)]
        inner = Loop(turns // unroll, input_step * unroll, weight_step * unroll)
        return [loop for loop in (*outer, inner) if loop.turns > 1]

    @cached_property
    def unrolled(self) -> list[Loop]:
        """The axes within one turn of the innermost loop, in the order of its terms."""
        *taps, channels = self._axes
        count = {"one": 0, "row": 1, "window": 2}[self.schedule.block.taps]
        return [channels._replace(turns=self.schedule.block.unroll), *taps[len(taps) - count :]]

    @cached_property
    def turn(self) -> Turn:
        window = self.operator.window
        taps = Pair(*([1, 1] + [axis.turns for axis in self.unrolled[1:]])[-2:])
        if self.schedule.staging == "im2col":
            # Windows no longer overlap, so they share no input.
            return Turn(self.schedule.block, taps, taps, UNIT)
        return Turn(self.schedule.block, taps, window.stride, window.dilation)

    @cached_property
    def input_offsets(self) -> np.ndarray:
        """By pixel and term."""
        block, step = self.schedule.block, self.pixel_step
        axes = [(block.rows, step.y), (block.columns, step.x), *(it[:2] for it in self.unrolled)]
        return strided_offsets(axes).reshape(block.rows * block.columns, -1)

    @cached_property
    def input_anchors(self) -> dict[int, int]:
        return anchors(self.input_offsets.ravel().tolist(), self.operator.dtype)

    @cached_property
    def pointers(self) -> int:
        """How many it takes to reach the inputs of one turn."""
        if self.input_offsets[-1, -1] * self.operator.dtype.size_bytes < IMMEDIATE_BYTES:
            return 1
        return len(set(self.input_anchors.values()))

    @property
    def registers(self) -> int:
        """How many are left for sums, operands and products."""
        if self.operator.dtype.is_floating:
            return REGISTERS[DType.FLOAT32]
        # Two more hold the weights' pointer, and the loop's end or the output's pointer.
        return REGISTERS[DType.INT8] - self.pointers - 2 - self.schedule.block.paired

    @property
    def registers_needed(self) -> int:
        # Without loops, outputs are finished among the products, so their constants stay too.
        finishing = len(self.finish.constant_names) + 2
        return (
            self.turn.peak_values(is_whole=not self.loops)
            + _VALUES_IN_FLIGHT
            + (0 if self.loops else finishing * self.schedule.block.filters)
        )

    @property
    def _width(self) -> int:
        return self.operator.input_shape.width

    @cached_property
    def _axes(self) -> list[Loop]:
        """Rows of taps, columns of taps and channels; merged where they lie back to back."""
        _, rows, columns, depth = self.operator.weights.shape
        channels, dilation = self.operator.input_shape.channels, self.operator.window.dilation
        if self.schedule.staging == "im2col":
            steps = Pair(columns * channels, channels)
        else:
            steps = Pair(dilation.y * self.pitch, dilation.x * channels)
        axes = [Loop(rows, steps.y, columns * depth), Loop(columns, steps.x, depth)]
        inner = Loop(depth, 1, 1)
        while self.schedule.block.taps == "one" and axes:
            if axes[-1].turns > 1 and inner.turns == 1:
                inner = axes.pop()
            elif axes[-1].turns == 1 or axes[-1].input_step == inner.turns * inner.input_step:
                inner = inner._replace(turns=inner.turns * axes.pop().turns)
            else:
                break
        return [*axes, inner]
