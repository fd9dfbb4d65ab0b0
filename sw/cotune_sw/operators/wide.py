"""int8 convolutions whose sums may not fit in 32 bits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cotune_hw.numbers import DType
from cotune_sw.fixed_point import INT32_MAX, INT32_MIN, apply_wide_rescale
from cotune_sw.operators.base import Operator
from cotune_sw.operators.convolution import Convolution
from cotune_sw.shapes import Shape


@dataclass(frozen=True, eq=False)
class WideConvolution(Operator):
    """`narrow` with 64-bit sums. It gives the same bits wherever that does not wrap around."""

    narrow: Convolution
    dtype = DType.INT8

    @property
    def type(self) -> str:
        return f"wide_{self.narrow.type}"

    @property
    def input_shape(self) -> Shape:
        return self.narrow.input_shape

    @property
    def output_shape(self) -> Shape:
        return self.narrow.output_shape

    @property
    def macs(self) -> int:
        return self.narrow.macs

    @property
    def parameters(self) -> int:
        return self.narrow.parameters

    @property
    def weight_bytes(self) -> int:
        return self.narrow.weight_bytes

    @property
    def rough_cycles(self) -> int:
        return 2 * self.narrow.rough_cycles

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return _finished(self.narrow, self.narrow.sums(inputs[0]).astype(np.int64))

    def cropped(self, shape: Shape) -> Self:
        return replace(self, narrow=self.narrow.cropped(shape))

    def outline(self) -> Self:
        return replace(self, narrow=self.narrow.outline())

    def stand_in(self) -> Self:
        return replace(self, narrow=self.narrow.stand_in())


def without_wrapping(operator: Convolution) -> Convolution | WideConvolution:
    """The operator itself, unless some input would take a sum, or its rescaling, past 32 bits."""
    if operator.rescale is None:
        return operator
    room = np.maximum(operator.rescale.shift, 0)
    least, most, bias = INT32_MIN >> room, INT32_MAX >> room, operator.bias.astype(np.int64)
    if (np.abs(bias) + 255 * 128 * operator.weights[0].size <= most).all():
        return operator
    above, below = np.transpose(
        [(it.clip(min=0).sum(), it.clip(max=0).sum()) for it in operator.weights]
    )
    low, high = (end - operator.input_zero_point for end in (-128, 127))
    ends = bias + np.array([above * low + below * high, above * high + below * low])
    wraps = (ends[0] < least) | (ends[1] > most)
    # Converters give a filter of nearly nothing a bias at the limit. It alone decides the output.
    is_constant = np.equal(*_finished(operator, ends)) & (least <= bias) & (bias <= most)
    if (wraps & ~is_constant).any():
        return WideConvolution(operator)
    if wraps.any():
        return replace(operator, weights=operator.weights * ~wraps.reshape(-1, 1, 1, 1))
    return operator


def _finished(operator: Convolution, sums: np.ndarray) -> np.ndarray:
    assert operator.rescale
    rescaled = apply_wide_rescale(sums, operator.rescale)
    return np.clip(rescaled + operator.output_zero_point, *operator.clamp)
