"""The bilinear resize of a quantised image, in the arithmetic of TensorFlow Lite."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from cotune_hw.numbers import DType
from cotune_sw.fixed_point import rounding_shift
from cotune_sw.operators.base import Form, Operator
from cotune_sw.shapes import Shape

SHARE_BITS = 10


class Neighbours(NamedTuple):
    """For each output position along an axis, the two inputs that it mixes."""

    before: np.ndarray
    after: np.ndarray
    share: np.ndarray  # of the second: int32 with `SHARE_BITS` fraction bits, or float32


@dataclass(frozen=True, eq=False)
class Bilinear(Operator):
    """From int8 to int8. With whole shares it rounds halves away from zero.

    With float32 shares it mixes the values as uint8, rounds each product and each sum to float32,
    and rounds halves up.
    """

    input_shape: Shape
    rows: Neighbours
    columns: Neighbours
    type = "bilinear"

    @property
    def dtype(self) -> DType:
        return DType.FLOAT32 if self.rows.share.dtype.kind == "f" else DType.INT8

    @property
    def inputs(self) -> tuple[Form, ...]:
        return (Form(DType.INT8, self.input_shape),)

    @property
    def output(self) -> Form:
        return Form(DType.INT8, self.output_shape)

    @property
    def output_shape(self) -> Shape:
        return Shape(len(self.rows.share), len(self.columns.share), self.input_shape.channels)

    @property
    def rough_cycles(self) -> int:
        height, width, channels = self.output_shape
        return height * width * (40 + channels * (80 if self.dtype.is_floating else 25))

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        is_real = self.dtype.is_floating
        image = inputs[0].astype(np.float32) + 128 if is_real else inputs[0].astype(np.int32)
        whole = 1 if is_real else 1 << SHARE_BITS
        rows, columns = (
            ((axis.before, whole - axis.share), (axis.after, axis.share))
            for axis in (self.rows, self.columns)
        )
        total = sum(
            image[y][:, x] * row_share[:, None, None] * column_share[:, None]
            for x, column_share in columns
            for y, row_share in rows
        )
        if is_real:
            return np.trunc(total + np.float32(0.5)) - 128
        return rounding_shift(np.asarray(total), 2 * SHARE_BITS)

    def cropped(self, shape: Shape) -> Self:
        """The first rows stay."""
        rows = Neighbours(*(it[: shape.height] for it in self.rows))
        height = int(max(rows.before.max(), rows.after.max())) + 1
        return replace(self, input_shape=self.input_shape._replace(height=height), rows=rows)
