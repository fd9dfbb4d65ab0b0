"""What each operator must compute, in NumPy, and the check of a measured output against it.

int8 results are exact. float32 results are computed in float64 and rounded once; a kernel that
rounds as it goes may differ from them by `error_bound`.
"""

import math
from collections.abc import Iterator, Sequence
from typing import assert_never

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cotune_sw.fixed_point import apply_rescale, softmax_int8
from cotune_sw.layers import Step
from cotune_sw.operators import (
    ADD_HEADROOM_BITS,
    Add,
    Convolution,
    DType,
    Lookup,
    Operator,
    Pool,
    Reshape,
    Shape,
    Softmax,
    Standalone,
    Window,
)

ULP = 2.0**-23  # the relative error of one float32 operation, even one that truncates
SMALLEST_NORMAL = 2.0**-126  # the absolute error of flushing a subnormal to zero
_TRANSFORM_TERMS = 8  # the roundings in Winograd's three transforms, and the bias
_BLOCK_ELEMENTS = 2**21  # of patches or weights held as float64 at a time


def evaluate(operator: Operator, *inputs: np.ndarray) -> np.ndarray:
    """One instance's result, as height × width × channels. Inputs need only the right size."""
    images = _as_images(operator, inputs)
    dtype = operator.output[0] if isinstance(operator, Standalone) else operator.dtype
    with np.errstate(invalid="ignore", over="ignore"):
        return _compute(operator, images).astype(dtype.value)


def evaluate_step(step: Step, *inputs: np.ndarray) -> np.ndarray:
    """One instance's result in the shape of `step.output`, given an array per `step.inputs`."""
    *_, (_, _, result) = _walk(step, inputs)
    return result.reshape(step.output.shape)


def error_bound(step: Step, *inputs: np.ndarray, mixes_taps: bool = False) -> np.ndarray:
    """How far each output of a correct kernel may lie from `evaluate_step`. Zero in int8.

    A sum of n terms may be off by `min(n + 1, 4 * sqrt(n)) * ULP * sum(|term|)`. The first factor
    is the worst case of any order of summation. The second is 13 standard deviations or more of n
    independent roundings, and keeps the bound below one term in sums of thousands.

    With `mixes_taps`, as in Winograd's method, each input of a window meets each of its channel's
    weights. The sum then has a term for each channel, and `_TRANSFORM_TERMS` more.
    """
    bound = np.zeros(step.output.shape)
    if step.output.dtype is DType.FLOAT32:
        with np.errstate(invalid="ignore", over="ignore"):
            # Only adds follow a float32 head, and they pass its error on unchanged.
            for operator, images, result in _walk(step, inputs):
                bound += _own_error(operator, images, result, mixes_taps).reshape(bound.shape)
    return np.where(np.isfinite(bound), bound, 0)


def disagreement(
    step: Step, inputs: Sequence[np.ndarray], actual: np.ndarray, *, mixes_taps: bool = False
) -> str | None:
    """Describes how one instance's output is wrong, or returns None if it is right.

    NaN and infinities must be where the reference has them.
    """
    expected = evaluate_step(step, *inputs)
    if actual.dtype != expected.dtype or actual.size != expected.size:
        return (
            f"the output is {actual.size} {actual.dtype} values, "
            f"not {expected.size} {expected.dtype} values"
        )
    actual = actual.reshape(expected.shape)
    wrong = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if wrong.any():
        with np.errstate(invalid="ignore"):
            bound = error_bound(step, *inputs, mixes_taps=mixes_taps)
            wrong &= ~(np.abs(actual.astype(np.float64) - expected) <= bound)
    if not wrong.any():
        return None
    first = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{np.count_nonzero(wrong)} of {wrong.size} values differ from the reference; "
        f"the first, at {list(first)}, is {actual[first]!s} instead of {expected[first]!s}"
    )


def agrees(step: Step, inputs: Sequence[np.ndarray], actual: np.ndarray) -> bool:
    """Whether one instance's output is right: exact in int8, within `error_bound` in float32."""
    return disagreement(step, inputs, actual) is None


def _as_images(operator: Operator, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    forms: Sequence[tuple[DType, int | Shape]] = (
        operator.inputs
        if isinstance(operator, Standalone)
        else [(operator.dtype, operator.input_shape)] * len(inputs)
    )
    for values, (dtype, _) in zip(inputs, forms, strict=True):
        if values.dtype != dtype.value:
            raise ValueError(f"a {dtype} {operator.type} was given {values.dtype} values")
    return [values.reshape(shape) for values, (_, shape) in zip(inputs, forms, strict=True)]


def _walk(
    step: Step, inputs: Sequence[np.ndarray]
) -> Iterator[tuple[Operator, list[np.ndarray], np.ndarray]]:
    """Each layer's operator, inputs and result."""
    values = dict(zip(step.inputs, inputs, strict=True))
    for layer in step.layers:
        images = _as_images(layer.operator, [values[tensor] for tensor in layer.inputs])
        values[layer.output] = evaluate(layer.operator, *images)
        yield layer.operator, images, values[layer.output]


def _compute(operator: Operator, images: Sequence[np.ndarray]) -> np.ndarray:
    match operator:
        case Convolution():
            return _convolution(operator, *images)
        case Pool():
            return np.clip(_pool(operator, *images), *operator.clamp)
        case Add():
            return np.clip(_add(operator, images), *operator.clamp)
        case Lookup():
            return operator.table[images[0].astype(np.int16) + 128]
        case Softmax() if operator.dtype is DType.INT8:
            return softmax_int8(images[0], operator.input_scale)
        case Softmax():
            exponentials = np.exp(_softmax_exponents(operator, *images))
            return exponentials / exponentials.sum(axis=-1, keepdims=True)
        case Reshape():
            return images[0]
        case Standalone():
            return operator.compute(images)
        case _:
            assert_never(operator)


def _patches(image: np.ndarray, window: Window, pad_value: float) -> np.ndarray:
    """A view of rows × columns × kernel height × kernel width × channels."""
    top, bottom, left, right = window.padding
    padded = np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=pad_value)
    view = sliding_window_view(padded, window.extent, axis=(0, 1))
    view = view[:: window.stride.y, :: window.stride.x, :, :: window.dilation.y]
    return view[..., :: window.dilation.x].transpose(0, 1, 3, 4, 2)


def _blocks(count: int, elements_each: int) -> Iterator[slice]:
    length = max(1, _BLOCK_ELEMENTS // elements_each)
    return (slice(start, start + length) for start in range(0, count, length))


def _correlate(image: np.ndarray, weights: np.ndarray, window: Window, groups: int) -> np.ndarray:
    """Sums of products in float64, which holds those of int8 values exactly and has BLAS."""
    patches = _patches(image, window, 0)
    rows, columns = patches.shape[:2]
    patches = patches.reshape(*patches.shape[:4], groups, -1).transpose(4, 0, 1, 2, 3, 5)
    taps = weights[0].size
    filters = weights.reshape(groups, -1, taps)
    sums = np.empty((rows, columns, *filters.shape[:2]))
    for some_filters in _blocks(filters.shape[1], groups * taps):
        matrix = filters[:, some_filters].astype(np.float64).transpose(0, 2, 1)
        for some_rows in _blocks(rows, columns * groups * taps):
            block = patches[:, some_rows].astype(np.float64, order="C")
            products = block.reshape(groups, -1, taps) @ matrix
            target = sums[some_rows, :, :, some_filters]
            target[...] = products.transpose(1, 0, 2).reshape(target.shape)
    return sums.reshape(rows, columns, -1)


def _convolution(operator: Convolution, image: np.ndarray) -> np.ndarray:
    if operator.rescale is not None:
        image = image.astype(np.int16) - operator.input_zero_point
    sums = _correlate(image, operator.weights, operator.window, operator.groups)
    sums += operator.bias
    if operator.rescale is not None:
        for rows in _blocks(len(sums), 8 * sums[0].size):
            sums[rows] = apply_rescale(sums[rows], operator.rescale) + operator.output_zero_point
    return np.clip(sums, *operator.clamp, out=sums)


def _pool(operator: Pool, image: np.ndarray) -> np.ndarray:
    window, is_int8 = operator.window, operator.dtype is DType.INT8
    if operator.type == "maxpool":
        return _patches(image, window, -128 if is_int8 else -math.inf).max(axis=(2, 3))
    sums = _patches(image, window, 0).sum(axis=(2, 3), dtype=np.float64)
    counts = _patches(np.ones((*image.shape[:2], 1)), window, 0).sum(axis=(2, 3))
    if is_int8:
        return np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)
    return sums / counts


def _add(operator: Add, images: Sequence[np.ndarray]) -> np.ndarray:
    if operator.input_rescales is None or operator.output_rescale is None:
        return images[0] + images[1]
    first, second = (
        apply_rescale((image.astype(np.int64) - zero_point) << ADD_HEADROOM_BITS, rescale)
        for image, zero_point, rescale in zip(
            images, operator.input_zero_points, operator.input_rescales, strict=True
        )
    )
    return apply_rescale(first + second, operator.output_rescale) + operator.output_zero_point


def _softmax_exponents(operator: Softmax, image: np.ndarray) -> np.ndarray:
    return (image.astype(np.float64) - image.max(axis=-1, keepdims=True)) * operator.input_scale


def sum_error(terms: int) -> float:
    """Relative to the sum of the terms' magnitudes."""
    return min(terms + 1, 4 * math.sqrt(terms)) * ULP


def _own_error(
    operator: Operator, images: Sequence[np.ndarray], result: np.ndarray, mixes_taps: bool
) -> np.ndarray:
    """The error that a float32 operator may add when its inputs are exact."""
    magnitude = np.abs(images[0])
    match operator:
        case Convolution():
            weights = np.abs(operator.weights)
            terms = weights[0].size + 1
            if mixes_taps:
                weights = np.broadcast_to(weights.sum(axis=(1, 2), keepdims=True), weights.shape)
                terms = weights.shape[3] + _TRANSFORM_TERMS
            total = _correlate(magnitude, weights, operator.window, operator.groups)
            flushed = terms * SMALLEST_NORMAL * (2 + float(weights.max()))
            return sum_error(terms) * (total + np.abs(operator.bias)) + flushed
        case Pool(type="avgpool"):
            terms = math.prod(operator.window.kernel) + 1
            return sum_error(terms) * _pool(operator, magnitude) + 2 * SMALLEST_NORMAL
        case Add():
            return 2 * ULP * (magnitude + np.abs(images[1])) + 3 * SMALLEST_NORMAL
        case Softmax():
            # An exponent's relative error grows by its size; 16 ULP are left for `exp` itself.
            own = (16 + 2 * np.abs(_softmax_exponents(operator, images[0]))) * ULP
            total = sum_error(result.shape[-1]) + np.nansum(own * result, axis=-1, keepdims=True)
            return (own + total) * result + 4 * SMALLEST_NORMAL
        case Standalone():
            return operator.error(images, result)
        case _:
            return np.zeros(result.shape)
