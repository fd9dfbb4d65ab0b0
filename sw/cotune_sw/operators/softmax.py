"""Softmax and its logarithm, over the channels of each pixel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cotune_hw.numbers import DType
from cotune_sw.fixed_point import log_softmax_int8, softmax_int8
from cotune_sw.operators.base import SMALLEST_NORMAL, ULP, Operator, sum_error
from cotune_sw.shapes import Shape


@dataclass(frozen=True, eq=False)
class Softmax(Operator):
    """An int8 output has scale 1/256 and zero point -128."""

    dtype: DType
    input_shape: Shape
    input_scale: float  # beta, times the input's scale in int8
    type = "softmax"

    @property
    def rough_cycles(self) -> int:
        return 60 * math.prod(self.input_shape)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        if not self.dtype.is_floating:
            return softmax_int8(inputs[0], self.input_scale)
        exponentials = np.exp(_below_largest(inputs[0]) * self.input_scale)
        return exponentials / exponentials.sum(axis=-1, keepdims=True)

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        # An exponent's relative error grows by its size; 16 ULP are left for `exp` itself.
        own = (16 + 2 * np.abs(_below_largest(inputs[0]) * self.input_scale)) * ULP
        total = sum_error(result.shape[-1]) + np.nansum(own * result, axis=-1, keepdims=True)
        return (own + total) * result + 4 * SMALLEST_NORMAL

    def cropped(self, shape: Shape) -> Self:
        return replace(self, input_shape=shape)


@dataclass(frozen=True, eq=False)
class LogSoftmax(Operator):
    pixels: int
    channels: int
    type = "log_softmax"
    dtype = DType.FLOAT32

    @property
    def input_shape(self) -> Shape:
        return Shape(self.pixels, 1, self.channels)

    @property
    def rough_cycles(self) -> int:
        return self.pixels * (100 + 80 * self.channels)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        values = _below_largest(inputs[0])
        return values - np.log(np.exp(values).sum(axis=-1, keepdims=True))

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        # The relative error of the sum is the absolute error of its logarithm.
        return (32 + 4 * np.sqrt(self.channels) + 4 * np.abs(result)) * ULP

    def cropped(self, shape: Shape) -> Self:
        return replace(self, pixels=shape.height)


@dataclass(frozen=True, eq=False)
class WholeLogSoftmax(Operator):
    """Its output has scale 1/16 and zero point 127."""

    input_shape: Shape  # of one column
    input_scale: float
    type = "log_softmax"
    dtype = DType.INT8

    @property
    def rough_cycles(self) -> int:
        return self.input_shape.height * (400 + 40 * self.input_shape.channels)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return log_softmax_int8(inputs[0], self.input_scale)

    def cropped(self, shape: Shape) -> Self:
        return replace(self, input_shape=shape)


def _below_largest(image: np.ndarray) -> np.ndarray:
    return image.astype(np.float64) - image.max(axis=-1, keepdims=True)
