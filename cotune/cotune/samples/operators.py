"""Seeded random operators, layers and steps, with scales that keep outputs spread over int8.

Shapes are (height, width, channels). A kernel, stride or dilation is a number or (y, x). Padding
is "same", "valid", a number or (top, bottom, left, right). An activation is None, "relu" or
"relu6". The scales suit the arrays that `inputs` makes.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from cotune.network.reference import sample_inputs
from cotune_sw.fixed_point import add_rescales, make_rescale
from cotune_sw.layers import Layer, Step, Tensor
from cotune_sw.operators import (
    Add,
    Clamp,
    Convolution,
    DType,
    Lookup,
    Operator,
    Padding,
    Pair,
    Pool,
    Shape,
    Softmax,
    Window,
)

Sizes = int | Sequence[int]

UNIFORM_INT8_DEVIATION = 74
OUTPUT_DEVIATION = 45


def window(
    shape: Sequence[int],
    kernel: Sizes = 1,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    padding: str | Sizes = "valid",
) -> Window:
    taps, step, gap = (Pair(*np.broadcast_to(it, 2).tolist()) for it in (kernel, stride, dilation))
    if padding == "same":
        return Window(taps, step, gap).padded_same(Shape(*shape))
    if padding == "valid":
        return Window(taps, step, gap)
    return Window(taps, step, gap, Padding(*np.broadcast_to(padding, 4).tolist()))


def convolution(
    shape: Sequence[int],
    filters: int,
    kernel: Sizes = 3,
    *,
    stride: Sizes = 1,
    dilation: Sizes = 1,
    padding: str | Sizes = "same",
    groups: int = 1,
    activation: str | None = None,
    dtype: str = "int8",
    seed: int = 0,
    type: Literal["conv", "depthwise", "dense"] = "conv",
) -> Convolution:
    random, shape, dtype = np.random.default_rng(seed), Shape(*shape), DType(dtype)
    sliding = window(shape, kernel, stride, dilation, padding)
    size = (filters, *sliding.kernel, shape.channels // groups)
    taps = math.prod(size[1:])
    common = (type, dtype, shape, sliding, groups)
    if dtype.is_floating:
        weights = random.normal(0, taps**-0.5, size).astype(np.float32)
        bias = random.normal(0, 0.5, filters).astype(np.float32)
        return Convolution(*common, weights, bias, _clamp(dtype, activation))
    integers = random.integers(-127, 128, size, np.int8)
    input_zero, output_zero = int(random.integers(-128, 128)), int(random.integers(-30, 30))
    flat = integers.reshape(filters, taps).astype(np.float64)
    deviation = UNIFORM_INT8_DEVIATION * np.maximum(np.linalg.norm(flat, axis=1), 1)
    # The first term centres the sums, whatever the input's zero point.
    offsets = input_zero * flat.sum(axis=1) + random.normal(0, 0.3 * deviation)
    rescale = make_rescale(OUTPUT_DEVIATION * random.uniform(0.6, 1.2, filters) / deviation)
    clamp = _clamp(dtype, activation, output_zero)
    return Convolution(
        *common, integers, offsets.astype(np.int32), clamp, rescale, input_zero, output_zero
    )


def depthwise(
    shape: Sequence[int], kernel: Sizes = 3, *, multiplier: int = 1, **options: Any
) -> Convolution:
    channels = shape[2]
    return convolution(
        shape, channels * multiplier, kernel, groups=channels, type="depthwise", **options
    )


def dense(features: int, units: int, *, rows: int = 1, **options: Any) -> Convolution:
    return convolution((rows, 1, features), units, 1, type="dense", **options)


def pool(
    type: Literal["maxpool", "avgpool"],
    shape: Sequence[int],
    kernel: Sizes = 2,
    *,
    stride: Sizes | None = None,
    padding: str | Sizes = "valid",
    activation: str | None = None,
    dtype: str = "int8",
) -> Pool:
    """The stride defaults to the kernel."""
    sliding = window(shape, kernel, stride or kernel, 1, padding)
    return Pool(type, DType(dtype), Shape(*shape), sliding, _clamp(DType(dtype), activation, -20))


def addition(
    shape: Sequence[int], *, activation: str | None = None, dtype: str = "int8", seed: int = 0
) -> Add:
    random, shape, dtype = np.random.default_rng([seed, 1]), Shape(*shape), DType(dtype)
    if dtype.is_floating:
        return Add(dtype, shape, _clamp(dtype, activation))
    first, second = random.uniform(0.02, 0.06, 2)
    first_zero, second_zero, output_zero = random.integers(-30, 30, 3).tolist()
    rescales = add_rescales(first, second, 1.3 * math.hypot(first, second))
    clamp = _clamp(dtype, activation, output_zero)
    return Add(dtype, shape, clamp, *rescales, (first_zero, second_zero), output_zero)


def table_lookup(shape: Sequence[int], *, seed: int = 0) -> Lookup:
    """A permutation, so that it hides no wrong input."""
    table = np.random.default_rng([seed, 2]).permutation(np.arange(-128, 128)).astype(np.int8)
    return Lookup("shuffle", Shape(*shape), table)


def softmax(
    shape: Sequence[int], *, input_scale: float | None = None, dtype: str = "int8"
) -> Softmax:
    default_scale = 1.0 if DType(dtype).is_floating else 0.03
    return Softmax(DType(dtype), Shape(*shape), input_scale or default_scale)


def layer(
    operator: Operator, name: str = "layer", *, sources: Sequence[Tensor] = (), count: int = 1
) -> Layer:
    """Reads the tensors in `sources`, and new ones for any further operand."""
    fresh = [
        Tensor(f"{name}_in{index}", tuple(shape), dtype, count=count)
        for index, (dtype, shape) in enumerate(operator.inputs)
    ]
    output = Tensor(name, tuple(operator.output.shape), operator.output.dtype, count=count)
    return Layer(name, operator, (*sources, *fresh[len(sources) :]), output)


def step(
    operator: Operator,
    *,
    add: bool = False,
    lookup: bool = False,
    add_activation: str | None = None,
    swap_add: bool = False,
    seed: int = 0,
    name: str = "layer",
) -> Step:
    """`operator` with an optional epilogue. `swap_add` makes its result the add's second input."""
    layers = [layer(operator, name)]
    shape = layers[0].output.shape
    if add:
        adder = addition(shape, activation=add_activation, dtype=operator.dtype, seed=seed)
        operands = (layers[0].output, Tensor("residual", shape, operator.dtype))
        layers.append(layer(adder, "add", sources=operands[::-1] if swap_add else operands))
    if lookup:
        layers.append(layer(table_lookup(shape, seed=seed), "lookup", sources=[layers[-1].output]))
    return Step(tuple(layers))


def inputs(step: Step, seed: int = 0) -> list[np.ndarray]:
    """One array for each of `step.inputs`."""
    arrays = sample_inputs(step.inputs, seed)
    return [arrays[tensor.name] for tensor in step.inputs]


def _clamp(dtype: DType, activation: str | None, zero_point: int = 0) -> Clamp:
    low, high = dtype.range
    zero, six = (0.0, 6.0) if dtype.is_floating else (zero_point, zero_point + 80)
    clamps = {None: Clamp(low, high), "relu": Clamp(zero, high), "relu6": Clamp(zero, six)}
    return clamps[activation]
