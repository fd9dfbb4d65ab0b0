"""A transposed convolution, as one small convolution and a move.

Along an axis with stride s, the outputs s·q + r for one phase r use only the taps that land on that
phase. So each phase is a filter of its own on the input as it is, and the move interleaves them.
"""

import math
from typing import NamedTuple

import numpy as np

from cotune.graph import limits
from cotune.graph.builder import Builder, check_steps, image_of
from cotune.graph.nodes import Convolve, Filters, Value
from cotune_sw.operators import Pair, Window


class _Axis(NamedTuple):
    phases: np.ndarray  # of each of the model's taps
    places: np.ndarray  # of each of them in the small kernel
    dilation: int
    margins: tuple[int, int]  # of the input
    kept: slice  # of the interleaved results


def convolve_transposed(
    builder: Builder, value: Value, filters: Filters, window: Window, groups: int
) -> Value:
    """Of NHWC images. The window's padding crops the result."""
    check_steps(window)
    image, count = image_of(value), len(filters.weights)
    rows, columns = (_axis(window, axis, image[axis]) for axis in (0, 1))
    phased = _by_phase(filters, groups, window.stride, rows, columns)
    small = Window(Pair(*phased.weights.shape[1:3]), dilation=Pair(rows.dilation, columns.dilation))
    macs = image.height * image.width * filters.weights.size
    operation = Convolve("conv", phased, small, groups, model_macs=macs)
    operation.model_parameters = filters.weights.size + count
    padded = builder.pad(value, [(0, 0), rows.margins, columns.margins, (0, 0)])
    result = builder.convolve(padded, operation)
    images, height, width, _ = result.shape

    def interleaved(array: np.ndarray) -> np.ndarray:
        parts = array.reshape(images, height, width, groups, *window.stride, -1)
        shape = images, height * window.stride.y, width * window.stride.x, count
        return parts.transpose(0, 1, 4, 2, 5, 3, 6).reshape(shape)[:, rows.kept, columns.kept]

    return builder.move("transpose", interleaved, result)


def _axis(window: Window, axis: int, size: int) -> _Axis:
    stride, (before, after) = window.stride[axis], window.padding[2 * axis : 2 * axis + 2]
    outputs = (size - 1) * stride + window.extent[axis] - before - after
    if outputs < 1:
        raise ValueError(f"its padding {list(window.padding)} leaves no output")
    delays, phases = np.divmod(np.arange(window.kernel[axis]) * window.dilation[axis], stride)
    reach, dilation = int(delays[-1]), math.gcd(*delays.tolist()) or 1
    first, last = before // stride, (before + outputs - 1) // stride
    kept = slice(before % stride, before % stride + outputs)
    margins = reach - first, last - (size - 1)
    return _Axis(phases, (reach - delays) // dilation, dilation, margins, kept)


def _by_phase(filters: Filters, groups: int, stride: Pair, rows: _Axis, columns: _Axis) -> Filters:
    """In the order of group, row phase, column phase and filter, so that the move has long runs."""
    count, *taps, channels = filters.weights.shape
    order = groups, *stride, count // groups
    kernel = int(rows.places[0]) + 1, int(columns.places[0]) + 1
    limits.check_tensor((*order, *kernel, channels), "its weights")
    weights = np.zeros((*order, *kernel, channels), filters.weights.dtype)
    given = filters.weights.reshape(groups, -1, *taps, channels).transpose(2, 3, 0, 1, 4)
    weights[:, rows.phases[:, None], columns.phases, :, rows.places[:, None], columns.places] = (
        given
    )

    def repeated(numbers: np.ndarray) -> np.ndarray:
        return np.broadcast_to(numbers.reshape(groups, 1, 1, -1), order).flatten()

    scales = None if filters.scales is None else repeated(filters.scales)
    return Filters(weights.reshape(-1, *kernel, channels), repeated(filters.bias), scales)
