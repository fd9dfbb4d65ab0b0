"""Operators, each with every number that decides its result.

Data is dense NHWC without the batch axis. int8 operators hold integers only: scales become
multipliers when a model is read, the way TensorFlow Lite Micro computes them.
"""

from __future__ import annotations

import abc
import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cotune_sw.kernel import Kernel


class DType(enum.StrEnum):
    """A number type, named as NumPy names it."""

    INT8 = "int8"
    FLOAT32 = "float32"
    UINT8 = "uint8"  # only as a network's input or output

    @property
    def size_bytes(self) -> int:
        return 4 if self is DType.FLOAT32 else 1


COMPUTING_TYPES = (DType.INT8, DType.FLOAT32)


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


class Clamp(NamedTuple):
    """Bounds on an output, in the output's own type: ReLU, ReLU6 and int8 saturation."""

    low: float
    high: float


FULL_RANGE = {
    DType.INT8: Clamp(-128, 127),
    DType.FLOAT32: Clamp(-math.inf, math.inf),
    DType.UINT8: Clamp(0, 255),
}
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

    def padded_same(self, shape: Shape) -> Window:
        """Padded for `ceil(size / stride)` outputs. An odd pixel goes last, as in TensorFlow."""
        rows, columns = (
            max((size - 1) // stride * stride + extent - size, 0)
            for size, stride, extent in zip(shape[:2], self.stride, self.extent, strict=True)
        )
        padding = Padding(rows // 2, rows - rows // 2, columns // 2, columns - columns // 2)
        return replace(self, padding=padding)


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies by `multiplier * 2 ** (shift - 31)`, rounding twice as gemmlowp does.

    Both are int32 arrays with one entry per output channel, or with one entry in an `Add`.
    """

    multiplier: np.ndarray
    shift: np.ndarray


@dataclass(frozen=True, eq=False)
class Convolution:
    """Ordinary, grouped and depthwise convolutions, and dense layers.

    A dense layer is a 1×1 convolution of a `rows × 1 × features` image. In int8, padding reads
    as `input_zero_point`, and the result is
    `clamp(rescale(bias + sum(weight * (x - input_zero_point))) + output_zero_point)`.
    """

    type: Literal["conv", "depthwise", "dense"]
    dtype: DType
    input_shape: Shape
    window: Window
    groups: int
    weights: np.ndarray  # filters × kernel height × kernel width × channels of one group
    bias: np.ndarray  # int32 or float32, one per filter
    clamp: Clamp
    rescale: Rescale | None = None  # None in float32
    input_zero_point: int = 0
    output_zero_point: int = 0

    @property
    def output_shape(self) -> Shape:
        return Shape(*self.window.output_size(self.input_shape), len(self.weights))

    @property
    def macs(self) -> int:
        """Multiply-accumulates, padded positions included."""
        return math.prod(self.window.output_size(self.input_shape)) * self.weights.size


@dataclass(frozen=True, eq=False)
class Pool:
    """The maximum or the mean of a window. Padded positions are left out of both.

    An int8 mean rounds halves away from zero. Input and output share their quantisation.
    """

    type: Literal["maxpool", "avgpool"]
    dtype: DType
    input_shape: Shape
    window: Window
    clamp: Clamp

    @property
    def output_shape(self) -> Shape:
        return Shape(*self.window.output_size(self.input_shape), self.input_shape.channels)


ADD_HEADROOM_BITS = 20


@dataclass(frozen=True, eq=False)
class Add:
    """The sum of two tensors of one shape.

    In int8 each input becomes `input_rescale((x - zero_point) << ADD_HEADROOM_BITS)`, and the
    result is `clamp(output_rescale(their sum) + output_zero_point)`.
    """

    dtype: DType
    input_shape: Shape
    clamp: Clamp
    input_rescales: tuple[Rescale, Rescale] | None = None
    output_rescale: Rescale | None = None
    input_zero_points: tuple[int, int] = (0, 0)
    output_zero_point: int = 0
    type: Literal["add"] = "add"


@dataclass(frozen=True, eq=False)
class Lookup:
    """Any function of one int8 value, such as an activation."""

    type: str  # the function's name
    input_shape: Shape
    table: np.ndarray  # int8; entry `x + 128` is the result for x
    dtype: DType = DType.INT8


@dataclass(frozen=True, eq=False)
class Softmax:
    """Softmax over the channels of each pixel. An int8 output has scale 1/256, zero point -128."""

    dtype: DType
    input_shape: Shape
    input_scale: float  # beta, times the input's scale in int8
    type: Literal["softmax"] = "softmax"


@dataclass(frozen=True, eq=False)
class Reshape:
    """The same bytes under another shape."""

    dtype: DType
    input_shape: Shape
    type: Literal["reshape"] = "reshape"


class Standalone(abc.ABC):
    """An operator that runs in software only, and brings its own reference and kernels.

    A frozen dataclass that derives from this needs no other registration.
    """

    type: str
    dtype: DType  # float32 if it needs any float32 arithmetic

    @property
    @abc.abstractmethod
    def input_shape(self) -> Shape:
        """The image that names its layer type."""

    @property
    @abc.abstractmethod
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        """Each input's type and number of values."""

    @property
    @abc.abstractmethod
    def output(self) -> tuple[DType, int]:
        """The output's type and number of values."""

    @property
    @abc.abstractmethod
    def rough_cycles(self) -> int:
        """For sizing slices and time limits; no reported figure rests on it."""

    @abc.abstractmethod
    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """The right result for flat inputs, in any shape and at any precision."""

    @abc.abstractmethod
    def kernel(self, unroll: int | None) -> Kernel:
        """With up to `unroll` values in each turn of a loop. None asks for plain loops."""

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        """How far each output of a correct kernel may lie from `result`."""
        return np.zeros(result.shape)

    @property
    def rows(self) -> int:
        """How many equal parts its work has, so that timing a few is enough."""
        return 1

    def with_rows(self, rows: int) -> Standalone:
        """The same operator with only its first parts."""
        return self


Operator = Convolution | Pool | Add | Lookup | Softmax | Reshape | Standalone
