"""The order of the products in one turn of a block's innermost loop, and the registers it takes."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from cotune_sw.kernels.schedule import Block
from cotune_sw.operators import Pair


class Input(NamedTuple):
    """A value that is loaded once, however many products use it."""

    channel: int
    column: int
    row: int


class Product(NamedTuple):
    pixel: int  # within the block, row by row
    lane: int  # the filter within the block, or the pair of filters
    term: int  # within the turn: by channel, then by tap
    input: Input


@dataclass(frozen=True)
class Turn:
    """A block, and the part of the window that it unrolls."""

    block: Block
    taps: Pair
    stride: Pair
    dilation: Pair

    @property
    def lanes(self) -> int:
        return self.block.filters // 2 if self.block.paired else self.block.filters

    @property
    def terms(self) -> int:
        return self.block.unroll * self.taps.y * self.taps.x

    @property
    def product_count(self) -> int:
        return self.block.rows * self.block.columns * self.lanes * self.terms

    @property
    def load_count(self) -> int:
        rows, columns = (
            len({pixel * stride + tap * dilation for pixel in range(size) for tap in range(taps)})
            for size, taps, stride, dilation in zip(
                (self.block.rows, self.block.columns),
                self.taps,
                self.stride,
                self.dilation,
                strict=True,
            )
        )
        return rows * columns * self.block.unroll + self.terms * self.lanes

    def products(self) -> list[Product]:
        block, stride, dilation = self.block, self.stride, self.dilation
        pixels = list(itertools.product(range(block.rows), range(block.columns)))
        terms = itertools.product(range(block.unroll), range(self.taps.y), range(self.taps.x))
        products = [
            Product(
                pixel,
                lane,
                term,
                Input(
                    channel, x * stride.x + tap_x * dilation.x, y * stride.y + tap_y * dilation.y
                ),
            )
            for term, (channel, tap_y, tap_x) in enumerate(terms)
            for lane in range(self.lanes)
            for pixel, (y, x) in enumerate(pixels)
        ]
        # A paired block adds two terms of one sum before it splits them, so they are neighbours.
        if block.paired and block.hold == "weights":
            products.sort(key=lambda it: (it.term // 2, it.pixel, it.lane))
        elif block.paired:
            products.sort(key=lambda it: (it.term // 2, it.lane, it.pixel))
        elif block.hold == "weights":
            products.sort(key=lambda it: (it.input, -it.pixel))
        return products

    def peak_values(self, *, is_whole: bool) -> int:
        """The most sums and operands that are live at once.

        In a turn that is the whole reduction, a sum lives only from its first product to its last.
        """
        # Further channels only repeat the pattern.
        return _peak_values(
            replace(self, block=replace(self.block, unroll=min(self.block.unroll, 2))), is_whole
        )


@functools.lru_cache(maxsize=4096)
def _peak_values(turn: Turn, is_whole: bool) -> int:
    products = turn.products()
    spans: dict[tuple, list[int]] = {}
    for time, (pixel, lane, term, value) in enumerate(products):
        sums = [("sum", pixel, lane, half) for half in range(1 + turn.block.paired)]
        for name in (value, ("weight", term, lane), *(sums if is_whole else ())):
            spans.setdefault(name, [time, time])[1] = time
    changes: Counter[int] = Counter(first for first, _ in spans.values())
    changes.subtract(last + 1 for _, last in spans.values())
    peak = max(itertools.accumulate(changes[time] for time in range(len(products))))
    return peak + (0 if is_whole else turn.block.rows * turn.block.columns * turn.block.filters)
