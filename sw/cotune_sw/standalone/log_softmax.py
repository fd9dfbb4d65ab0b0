"""The logarithm of a softmax, in float32."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.c_text import kernel_source, rolled_loop
from cotune_sw.operators import DType, Shape, Standalone
from cotune_sw.reference import ULP
from cotune_sw.standalone.float_library import LIBRARY


@dataclass(frozen=True, eq=False)
class LogSoftmax(Standalone):
    """Over each of `pixels` runs of `channels` values."""

    pixels: int
    channels: int
    type = "log_softmax"
    dtype = DType.FLOAT32

    @property
    def input_shape(self) -> Shape:
        return Shape(self.pixels, 1, self.channels)

    @property
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        return (self.output,)

    @property
    def output(self) -> tuple[DType, int]:
        return self.dtype, self.pixels * self.channels

    @property
    def rough_cycles(self) -> int:
        return self.pixels * (100 + 80 * self.channels)

    @property
    def rows(self) -> int:
        return self.pixels

    def with_rows(self, rows: int) -> LogSoftmax:
        return replace(self, pixels=rows)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        values = inputs[0].reshape(self.pixels, self.channels).astype(np.float64)
        values -= values.max(axis=1, keepdims=True)
        return values - np.log(np.exp(values).sum(axis=1, keepdims=True))

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        # The relative error of the sum is the absolute error of its logarithm.
        return (32 + 4 * np.sqrt(self.channels) + 4 * np.abs(result)) * ULP

    def kernel(self, unroll: int | None) -> Kernel:
        body = rolled_loop(
            "pixel",
            self.pixels,
            "float largest = in[0], sum = 0;",
            rolled_loop("c", self.channels, "largest = MAX(in[c], largest);"),
            rolled_loop("c", self.channels, "sum += LOCAL(exp)(in[c] - largest);"),
            "float logarithm = LOCAL(log)(sum);",
            rolled_loop("c", self.channels, "out[c] = (in[c] - largest) - logarithm;"),
            f"in += {self.channels}, out += {self.channels};",
        )
        title = f"log-softmax over {self.channels} channels"
        return Kernel(kernel_source(title, self.dtype, [body], LIBRARY))
