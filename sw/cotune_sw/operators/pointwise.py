"""Operators on images of one shape, whose every output comes from the inputs in its place."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cotune_hw.numbers import Clamp, DType
from cotune_sw.fixed_point import ADD_HEADROOM_BITS, Rescale, add_rescales, apply_rescale
from cotune_sw.operators.base import SMALLEST_NORMAL, ULP, Form, Operator
from cotune_sw.operators.convolution import typical_zero_point
from cotune_sw.shapes import Shape


class Pointwise(Operator):
    """It has `input_shape` as a field, and computes the same in any shape."""

    @property
    def rough_cycles(self) -> int:
        return math.prod(self.input_shape) * 5 * self.dtype.size_bytes

    def each_value(self, *values: np.ndarray) -> np.ndarray:
        return self.compute(values).astype(self.output.dtype.numpy)

    def cropped(self, shape: Shape) -> Self:
        return replace(self, input_shape=shape)  # type: ignore[type-var]


@dataclass(frozen=True, eq=False)
class Add(Pointwise):
    """The sum of two tensors of one shape.

    In int8 each input becomes `input_rescale((x - zero_point) << ADD_HEADROOM_BITS)`, and the
    result is `clamp(rescale(their sum) + output_zero_point)`.
    """

    dtype: DType
    input_shape: Shape
    clamp: Clamp
    input_rescales: tuple[Rescale, Rescale] | None = None
    rescale: Rescale | None = None
    input_zero_points: tuple[int, int] = (0, 0)
    output_zero_point: int = 0
    type = "add"
    is_stage = True

    @property
    def inputs(self) -> tuple[Form, ...]:
        return super().inputs * 2

    @property
    def rough_cycles(self) -> int:
        return 60 * math.prod(self.input_shape) if self.rescale else super().rough_cycles

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        if self.rescale is None:
            return np.clip(inputs[0] + inputs[1], *self.clamp)
        total = self.term(0, inputs[0]) + self.term(1, inputs[1])
        return np.clip(apply_rescale(total, self.rescale) + self.output_zero_point, *self.clamp)

    def term(self, side: int, values: np.ndarray) -> np.ndarray:
        """What int8 values of one input contribute to the sum."""
        assert self.input_rescales
        centred = values.astype(np.int64) - self.input_zero_points[side]
        return apply_rescale(centred << ADD_HEADROOM_BITS, self.input_rescales[side])

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        return 2 * ULP * (np.abs(inputs[0]) + np.abs(inputs[1])) + 3 * SMALLEST_NORMAL

    def outline(self) -> "Add":
        if self.rescale is None:
            return self
        zero_point = typical_zero_point(self.clamp, self.output_zero_point)
        rescales = add_rescales(0.9, 0.7, 2.0)
        return Add(self.dtype, self.input_shape, self.dtype.range, *rescales, (-5, 7), zero_point)


@dataclass(frozen=True, eq=False)
class Lookup(Pointwise):
    """Any function of one int8 value, such as an activation."""

    type: str  # the function's name
    input_shape: Shape
    table: np.ndarray  # int8; entry `x + 128` is the result for x
    dtype = DType.INT8
    is_stage = True

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.table[inputs[0].astype(np.int16) + 128]

    def outline(self) -> Self:
        return replace(self, type="lookup", table=(np.arange(256) * 37).astype(np.int8))


@dataclass(frozen=True, eq=False)
class Reshape(Pointwise):
    """The same bytes under another shape."""

    dtype: DType
    input_shape: Shape
    type = "reshape"
    is_alias = True

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return inputs[0]
