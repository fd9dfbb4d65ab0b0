"""What decides a layer's time in software, and stand-in operators that have just that.

Layers of one geometry share their measurements. So these are made on a stand-in with seeded
constants, and no figure depends on which layer, of which network, was met first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from cotune.fingerprint import fingerprint
from cotune_sw.fixed_point import add_rescales, make_rescale
from cotune_sw.kernels.schedule import Rescaling
from cotune_sw.kernels.traits import as_seen, rescaling_of
from cotune_sw.operators import (
    FULL_RANGE,
    Add,
    Clamp,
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

_UNIFORM_INT8_DEVIATION = 74
_OUTPUT_DEVIATION = 40  # so that outputs spread widely and seldom saturate, as in a trained network
_ZERO_POINT = 3  # any that is not zero, because the compiler drops the addition of a zero


@dataclass(frozen=True)
class Geometry:
    """An operator, as its kernels see it, less its constants."""

    kind: type[Operator]
    type: str
    dtype: DType
    input_shape: Shape
    output_shape: Shape
    clamp: Clamp
    window: Window = Window()  # noqa: RUF009 (it is frozen)
    groups: int = 1
    input_zero_point: int = 0
    output_zero_point: int = 0
    rescaling: Rescaling = "general"
    softmax_scale: float = 1.0
    # Such an operator stands in for itself, and is told apart by its digest.
    standalone: Standalone | None = field(default=None, repr=False, compare=False)
    digest: str = ""

    @staticmethod
    def of(operator: Operator) -> Geometry:
        operator = as_seen(operator)
        shape, dtype = operator.input_shape, operator.dtype
        name = "lookup" if isinstance(operator, Lookup) else operator.type
        found = Geometry(type(operator), name, dtype, shape, shape, FULL_RANGE[dtype])
        if isinstance(operator, Standalone):
            rows = Shape(operator.rows, 1, 1)
            found = replace(found, input_shape=rows, output_shape=rows)
            return replace(found, standalone=operator, digest=fingerprint(operator))
        if isinstance(operator, Convolution | Pool):
            found = replace(found, output_shape=operator.output_shape, window=operator.window)
        if isinstance(operator, Convolution):
            zero_point = _ZERO_POINT * bool(operator.input_zero_point)
            found = replace(found, groups=operator.groups, input_zero_point=zero_point)
        if isinstance(operator, Convolution | Add) and dtype is DType.INT8:
            is_relu = operator.clamp.low == operator.output_zero_point
            zero_point = -128 if is_relu else _ZERO_POINT
            return replace(found, output_zero_point=zero_point, rescaling=rescaling_of(operator))
        if isinstance(operator, Softmax):
            return replace(found, softmax_scale=operator.input_scale)
        return replace(found, clamp=getattr(operator, "clamp", found.clamp))

    def cropped(self, output_shape: Shape) -> Geometry:
        """With fewer rows, columns or filters, taken from the middle: the padding stays."""
        height, width, channels = self.input_shape
        height -= (self.output_shape.height - output_shape.height) * self.window.stride.y
        width -= (self.output_shape.width - output_shape.width) * self.window.stride.x
        return replace(self, input_shape=Shape(height, width, channels), output_shape=output_shape)

    def outline(self) -> Operator:
        """An operator to ask questions about. Its weights are zeros that take no memory."""
        return self._operator(None)

    def stand_in(self) -> Operator:
        """An operator to run."""
        return self._operator(np.random.default_rng(0))

    def _operator(self, random: np.random.Generator | None) -> Operator:
        dtype, shape = self.dtype, self.input_shape
        if self.standalone:
            return self.standalone.with_rows(shape.height)
        if self.kind is Convolution:
            return self._convolution(random)
        if self.kind is Pool:
            return Pool(self.type, dtype, shape, self.window, self.clamp)  # type: ignore[arg-type]
        if self.kind is Add and dtype is DType.INT8:
            rescales = add_rescales(0.9, 0.7, 2.0)
            return Add(dtype, shape, self.clamp, *rescales, (-5, 7), self.output_zero_point)
        if self.kind is Add:
            return Add(dtype, shape, self.clamp)
        if self.kind is Lookup:
            return Lookup(self.type, shape, (np.arange(256) * 37).astype(np.int8))
        if self.kind is Softmax:
            return Softmax(dtype, shape, self.softmax_scale)
        return Reshape(dtype, shape)

    def _convolution(self, random: np.random.Generator | None) -> Convolution:
        filters, is_int8 = self.output_shape.channels, self.dtype is DType.INT8
        size = (filters, *self.window.kernel, self.input_shape.channels // self.groups)
        spread = math.sqrt(math.prod(size[1:]))
        weights: np.ndarray = np.broadcast_to(np.zeros((), self.dtype.value), size)
        bias: np.ndarray = np.zeros(filters, np.int32 if is_int8 else np.float32)
        if random and is_int8:
            weights = random.integers(-127, 128, size, np.int8)
            bias = random.integers(-2000, 2000, filters, np.int32)
        elif random:
            weights = random.standard_normal(size, np.float32) / np.float32(spread)
            bias = random.standard_normal(filters, np.float32) / np.float32(4)
        factor = _OUTPUT_DEVIATION / (_UNIFORM_INT8_DEVIATION**2 * spread)
        rescale = make_rescale(factor * np.linspace(0.7, 1.1, filters)) if is_int8 else None
        return Convolution(
            self.type,  # type: ignore[arg-type]
            self.dtype,
            self.input_shape,
            self.window,
            self.groups,
            weights,
            bias,
            self.clamp,
            rescale,
            self.input_zero_point,
            self.output_zero_point,
        )
