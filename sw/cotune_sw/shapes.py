"""Images, and the windows that slide over them."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple


class Shape(NamedTuple):
    height: int
    width: int
    channels: int


def image_shape(shape: tuple[int, ...]) -> Shape:
    """Any shape as an image whose channels are its last axis."""
    *outer, width, channels = (1, 1, *shape)
    return Shape(math.prod(outer), width, channels)


class Pair(NamedTuple):
    y: int
    x: int


class Padding(NamedTuple):
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


UNIT = Pair(1, 1)
NO_PADDING = Padding()


@dataclass(frozen=True)
class Window:
    """How a kernel slides over an image."""

    kernel: Pair = UNIT
    stride: Pair = UNIT
    dilation: Pair = UNIT
    padding: Padding = NO_PADDING

    @functools.cached_property
    def extent(self) -> Pair:
        """The input pixels from the first tap to the last."""
        return Pair(*((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation, strict=True)))

    def output_size(self, shape: Shape) -> Pair:
        top, bottom, left, right = self.padding
        return Pair(
            (shape.height + top + bottom - self.extent.y) // self.stride.y + 1,
            (shape.width + left + right - self.extent.x) // self.stride.x + 1,
        )

    def patch(self, tile: Pair) -> Pair:
        """The input pixels under a tile of outputs."""
        sizes = zip(tile, self.stride, self.extent, strict=True)
        return Pair(*((size - 1) * stride + extent for size, stride, extent in sizes))

    def padded_same(self, shape: Shape) -> Window:
        """Padded for `ceil(size / stride)` outputs. An odd pixel goes last, as in TensorFlow."""
        rows, columns = (
            max((size - 1) // stride * stride + extent - size, 0)
            for size, stride, extent in zip(shape[:2], self.stride, self.extent, strict=True)
        )
        padding = Padding(rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
        return replace(self, padding=padding)


class Loop(NamedTuple):
    turns: int
    steps: tuple[int, ...]  # elements by which each array advances in a turn
