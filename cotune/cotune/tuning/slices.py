"""Chooses the slices of a layer to simulate, and how their times add up to the layer's.

A slice is the layer with fewer rows, columns or filters, and with all of its borders. Along a
sliced axis two sizes are run. Their difference is interior work with warm caches, which is
scaled up to the layer's size. With several axes every combination of sizes is run.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from cotune_sw.kernels.traits import Grain
from cotune_sw.operators import Shape

# Compiling and loading a slice takes as long as simulating this many cycles.
_SETUP_CYCLES = 500_000
# The work between slices, which is scaled up, must dwarf what a different memory layout changes.
_LEAST_DIFFERENCE_CYCLES = 60_000
# Fewer columns change the distance between rows, and with it the use of the cache a little.
_COLUMN_PENALTY_CYCLES = 6_000_000
_COLUMNS = 1


class Slice(NamedTuple):
    """The layer's time is the sum of each slice's time, times its weight."""

    output_shape: Shape
    weight: Fraction


def plan_slices(shape: Shape, grains: Sequence[Grain | None], rough_cycles: float) -> list[Slice]:
    """The slices that are quickest to simulate, smallest first; or just the whole layer."""

    def cost(slices: list[Slice]) -> float:
        outputs = sum(math.prod(it.output_shape) for it in slices)
        cuts_columns = slices[0].output_shape[_COLUMNS] != shape[_COLUMNS]
        return (
            rough_cycles * outputs / math.prod(shape)
            + _SETUP_CYCLES * len(slices)
            + _COLUMN_PENALTY_CYCLES * cuts_columns
        )

    usable = [(axis, grain) for axis, grain in enumerate(grains) if grain]
    plans = (
        _slices(shape, dict(chosen), rough_cycles)
        for count in range(len(usable) + 1)
        for chosen in itertools.combinations(usable, count)
    )
    return min(filter(None, plans), key=cost)


def _slices(shape: Shape, grains: dict[int, Grain], rough_cycles: float) -> list[Slice]:
    """Empty if the layer is too small to be sliced along all of these axes."""
    # Sizes differ from the layer's by whole steps, so they end in the same partial tile.
    small = {axis: it.least + (shape[axis] - it.least) % it.step for axis, it in grains.items()}
    gap = {axis: grain.step for axis, grain in grains.items()}

    def difference_cycles() -> float:
        return rough_cycles * math.prod(gap[axis] / shape[axis] for axis in gap)

    while gap and difference_cycles() < _LEAST_DIFFERENCE_CYCLES:
        narrowest = min(gap, key=lambda axis: gap[axis] / shape[axis])
        gap[narrowest] *= 2
    choices = [[(size, Fraction(1))] for size in shape]
    for axis in grains:
        if small[axis] + gap[axis] >= shape[axis]:
            return []
        reach = Fraction(shape[axis] - small[axis], gap[axis])
        choices[axis] = [(small[axis], 1 - reach), (small[axis] + gap[axis], reach)]
    return [
        Slice(
            Shape(*(size for size, _ in corner)),
            math.prod((w for _, w in corner), start=Fraction(1)),
        )
        for corner in itertools.product(*choices)
    ]
