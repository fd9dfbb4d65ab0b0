"""What convolutions and pools share: each output pixel comes from one window of the input."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cotune_hw.numbers import DType
from cotune_sw.kernel import Unsupported
from cotune_sw.operators.base import Operator
from cotune_sw.shapes import UNIT, Shape, Window


@dataclass(frozen=True, eq=False)
class Windowed(Operator):
    type: str
    dtype: DType
    input_shape: Shape
    window: Window

    has_bands = True

    @property
    def works_by_channel(self) -> bool:
        """Whether each output channel reads only the input channel of its own number."""
        return True

    @property
    def pad_value(self) -> float:
        """What a kernel that copies the padding fills it with."""
        return self.dtype.range.low

    @property
    def output_shape(self) -> Shape:
        return Shape(*self.window.output_size(self.input_shape), self.input_shape.channels)

    @property
    def label(self) -> str:
        """Such as `conv 3x3/2`, where 2 is the stride."""
        kernel, stride = self.window.kernel, self.window.stride
        steps = f"/{stride.y}" if stride.y == stride.x else f"/{stride.y}x{stride.x}"
        return f"{self.type} {kernel.y}x{kernel.x}{'' if stride == UNIT else steps}"

    @property
    def title(self) -> str:
        source, result, window = (
            "x".join(map(str, sizes))
            for sizes in (self.input_shape, self.output_shape, self.window.kernel)
        )
        return f"{self.dtype} {self.type}, {source} to {result}, window {window}"

    @property
    def reach(self) -> dict[str, int]:
        taps, stride = math.prod(self.window.kernel), math.prod(self.window.stride)
        return super().reach | {"window": taps, "stride": stride}

    @property
    def read_share(self) -> float:
        """A stride beyond the kernel skips input."""
        axes = zip(self.input_shape, self.output_shape, self.window.kernel, strict=False)
        return math.prod(min(1, outputs * taps / size) for size, outputs, taps in axes)

    def cropped(self, shape: Shape) -> Self:
        """Rows and columns are taken from the middle, so that the padding stays."""
        axes = zip(self.input_shape, self.output_shape, shape, self.window.stride, strict=False)
        height, width = (size - (whole - part) * stride for size, whole, part, stride in axes)
        if min(height, width) < 1:
            raise Unsupported("these outputs read only padding")
        return replace(self, input_shape=self.input_shape._replace(height=height, width=width))

    def band(self, start: int, stop: int) -> tuple[Self, int]:
        window = self.window
        first = start * window.stride.y - window.padding.top
        end = (stop - 1) * window.stride.y - window.padding.top + window.extent.y
        rows = range(max(first, 0), min(end, self.input_shape.height))
        if not rows:
            raise Unsupported("these outputs read only padding")
        padding = window.padding._replace(top=rows.start - first, bottom=end - rows.stop)
        shape = self.input_shape._replace(height=len(rows))
        return replace(self, input_shape=shape, window=replace(window, padding=padding)), rows.start

    def patches(self, image: np.ndarray, pad_value: float) -> np.ndarray:
        """A view of rows × columns × kernel height × kernel width × channels."""
        window = self.window
        top, bottom, left, right = window.padding
        padded = np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=pad_value)
        view = sliding_window_view(padded, window.extent, axis=(0, 1))
        view = view[:: window.stride.y, :: window.stride.x, :, :: window.dilation.y]
        return view[..., :: window.dilation.x].transpose(0, 1, 3, 4, 2)
