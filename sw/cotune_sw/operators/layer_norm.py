"""Layer normalisation, in float32."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cotune_hw.numbers import DType
from cotune_sw.operators.base import SMALLEST_NORMAL, ULP, Operator, seeded, sum_error
from cotune_sw.shapes import Shape


@dataclass(frozen=True, eq=False)
class LayerNorm(Operator):
    """`(x - mean) / sqrt(variance + epsilon) * gain + offset` over each of `pixels` runs.

    As in ONNX, the variance is divided by the run's length.
    """

    pixels: int
    gain: np.ndarray  # float32, one for each value of a run
    offset: np.ndarray
    epsilon: float
    type = "layernorm"
    dtype = DType.FLOAT32

    @property
    def length(self) -> int:
        return len(self.gain)

    @property
    def input_shape(self) -> Shape:
        return Shape(self.pixels, 1, self.length)

    @property
    def rough_cycles(self) -> int:
        return self.pixels * (150 + 16 * self.length)

    @property
    def parameters(self) -> int:
        return 2 * self.length

    def cropped(self, shape: Shape) -> Self:
        return replace(self, pixels=shape.height)

    def outline(self) -> Self:
        values = seeded(self.gain.shape, self.dtype)
        return replace(self, gain=values, offset=values)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        _, deviations, scale = self._statistics(inputs)
        return deviations * scale * self.gain + self.offset

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        values, deviations, scale = self._statistics(inputs)
        result = result.reshape(values.shape)
        # The mean's error shifts every value, and adds its square to the variance.
        shift = sum_error(self.length + 4) * np.abs(values).mean(axis=1, keepdims=True) * scale
        relative = shift**2 + sum_error(self.length + 8)
        normalised = shift + relative * np.abs(deviations * scale)
        rounding = 2 * ULP * (np.abs(result) + np.abs(self.offset)) + 4 * SMALLEST_NORMAL
        return normalised * np.abs(self.gain) + rounding

    def _statistics(self, inputs: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
        values = inputs[0].reshape(self.pixels, self.length).astype(np.float64)
        deviations = values - values.mean(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            scale = (np.square(deviations).mean(axis=1, keepdims=True) + self.epsilon) ** -0.5
        return values, deviations, scale

    @property
    def title(self) -> str:
        return f"layer normalisation, {self.pixels} runs of {self.length}"
