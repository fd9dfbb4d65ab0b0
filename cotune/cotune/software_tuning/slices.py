"""Chooses the slices of a layer to simulate, and how their times add up to the layer's.

A slice is the layer with fewer rows, columns or filters, and with all of its borders. Along a
sliced axis two sizes are run. Their difference is interior work with warm caches, which is
scaled up to the layer's size. With several axes every combination of sizes is run. One more
slice shows how far the times are from a straight line, which gives the error bar.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from cotune_sw.kernels.plan import Grain
from cotune_sw.operators import Shape

# Compiling and loading a slice takes as long as simulating this many cycles.
_SETUP_CYCLES = 500_000
# The work between slices, which is scaled up, must dwarf what a different memory layout changes.
_LEAST_DIFFERENCE_CYCLES = 60_000
# Fewer columns change the distance between rows, and with it the use of the cache a little.
_COLUMN_PENALTY_CYCLES = 6_000_000
_COLUMNS = 1
# In every error bar, for what no slice shows, such as where the whole tensors fall in the caches.
UNSEEN_SHARE = 0.02


class Slice(NamedTuple):
    """The layer's time is the sum of each slice's time, times its weight."""

    output_shape: Shape
    weight: Fraction


@dataclass(frozen=True)
class Slicing:
    """With no gaps, the one slice is the whole layer."""

    whole: Shape
    smallest: Shape
    gaps: tuple[int, ...] = (0, 0, 0)  # between the two sizes along each axis

    @property
    def is_whole(self) -> bool:
        return not any(self.gaps)

    @property
    def slices(self) -> list[Slice]:
        """Smallest first."""
        choices = [
            [(small, 1 - reach), (small + gap, reach)] if gap else [(small, Fraction(1))]
            for small, gap, reach in zip(self.smallest, self.gaps, self._reaches, strict=True)
        ]
        return [
            Slice(
                Shape(*(size for size, _ in corner)),
                math.prod((weight for _, weight in corner), start=Fraction(1)),
            )
            for corner in itertools.product(*choices)
        ]

    @property
    def shapes(self) -> list[Shape]:
        """All that `total` and `error` ask for."""
        return list(dict.fromkeys([*(it.output_shape for it in self.slices), *self._line()]))

    def total(self, figure: Callable[[Shape], float]) -> float:
        """The whole layer's figure, given each slice's."""
        return float(sum(Fraction(figure(shape)) * weight for shape, weight in self.slices))

    def error(self, cycles: Callable[[Shape], float]) -> int:
        """By how much the total would change if the third slice gave the slope, and then some."""
        if self.is_whole:
            return 0
        first, second, third = map(cycles, self._line())
        reach = max(self._reaches)
        bend = abs(third - 2 * second + first) * (reach - 1) / (first + reach * abs(second - first))
        return round((bend + UNSEEN_SHARE) * self.total(cycles))

    @property
    def _reaches(self) -> list[Fraction]:
        """The gaps from the smallest slice to the layer."""
        sides = zip(self.whole, self.smallest, self.gaps, strict=True)
        return [Fraction(size - small, gap or 1) for size, small, gap in sides]

    def _line(self) -> list[Shape]:
        """Three slices along the axis that is scaled up most."""
        axis = self._reaches.index(max(self._reaches))
        name, small, gap = Shape._fields[axis], self.smallest[axis], self.gaps[axis]
        return [self.smallest._replace(**{name: small + times * gap}) for times in range(3)]


def smallest_size(size: int, grain: Grain) -> int:
    """It differs from the layer's by whole steps, so it ends in the same partial tile."""
    return grain.least + (size - grain.least) % grain.step


def simulated_share(slicing: Slicing) -> float:
    """The outputs of all slices, as a share of the layer's."""
    return sum(map(math.prod, slicing.shapes)) / math.prod(slicing.whole)


def plan_slices(shape: Shape, grains: Sequence[Grain | None], rough_cycles: float) -> Slicing:
    """The slices of a software kernel that are quickest to simulate, or just the whole layer."""

    def cost(slicing: Slicing) -> float:
        return (
            rough_cycles * simulated_share(slicing)
            + _SETUP_CYCLES * len(slicing.shapes)
            + _COLUMN_PENALTY_CYCLES * bool(slicing.gaps[_COLUMNS])
        )

    usable = [(axis, grain) for axis, grain in enumerate(grains) if grain]
    plans = (
        _slicing(shape, dict(chosen), rough_cycles)
        for count in range(len(usable) + 1)
        for chosen in itertools.combinations(usable, count)
    )
    return min(filter(None, plans), key=cost)


def _slicing(shape: Shape, grains: dict[int, Grain], rough_cycles: float) -> Slicing | None:
    """None if the layer is too small to be sliced along all of these axes."""
    small = {axis: smallest_size(shape[axis], grain) for axis, grain in grains.items()}
    gap = {axis: grain.step for axis, grain in grains.items()}

    def difference_cycles() -> float:
        return rough_cycles * math.prod(gap[axis] / shape[axis] for axis in gap)

    while gap and difference_cycles() < _LEAST_DIFFERENCE_CYCLES:
        narrowest = min(gap, key=lambda axis: gap[axis] / shape[axis])
        gap[narrowest] *= 2
    if any(small[axis] + gap[axis] >= shape[axis] for axis in grains):
        return None
    smallest = Shape(*(small.get(axis, size) for axis, size in enumerate(shape)))
    return Slicing(shape, smallest, tuple(gap.get(axis, 0) for axis in range(len(shape))))
