"""Products of batches of float32 matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.c_text import lines, loop, rolled_loop
from cotune_sw.operators import DType, Shape, Standalone, image_shape
from cotune_sw.reference import SMALLEST_NORMAL, sum_error
from cotune_sw.standalone.elementwise import Operand, locate, values_of
from cotune_sw.standalone.loops import step_function

_BLOCK_ROWS = {4: 4, 8: 5}  # by `unroll`; a block has four columns
_BLOCK_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class MatrixProduct(Standalone):
    """`left @ right`. Both have the same number of axes, and the leading ones broadcast."""

    left: Operand
    right: Operand
    type = "matmul"
    dtype = DType.FLOAT32

    @property
    def batches(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.left.shape[:-2], self.right.shape[:-2])

    @property
    def sizes(self) -> tuple[int, int, int]:
        """M, K and N."""
        return self.left.shape[-2], self.left.shape[-1], self.right.shape[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.batches, self.left.shape[-2], self.right.shape[-1])

    @property
    def macs(self) -> int:
        return math.prod((*self.batches, *self.sizes))

    @property
    def input_shape(self) -> Shape:
        return image_shape(self.left.shape)

    @property
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        operands = (self.left, self.right)
        return tuple((self.dtype, math.prod(it.shape)) for it in operands if it.values is None)

    @property
    def output(self) -> tuple[DType, int]:
        return self.dtype, math.prod(self.shape)

    @property
    def rough_cycles(self) -> int:
        return 3 * self.macs + 10 * math.prod(self.shape)

    @property
    def rows(self) -> int:
        return self.shape[self._sliced_axis]

    def with_rows(self, rows: int) -> MatrixProduct:
        axis = self._sliced_axis
        slices_right = axis < len(self.batches)
        right = self.right.cropped(axis, rows) if slices_right else self.right
        return replace(self, left=self.left.cropped(axis, rows), right=right)

    @property
    def slices_matrices(self) -> bool:
        """Whether `rows` counts the rows of one matrix, and not whole matrices."""
        return self._sliced_axis == len(self.batches)

    @property
    def _sliced_axis(self) -> int:
        return next((axis for axis, size in enumerate(self.batches) if size > 1), len(self.batches))

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        left, right = values_of((self.left, self.right), inputs)
        return left.astype(np.float64) @ right.astype(np.float64)

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        left, right = (
            np.abs(it, dtype=np.float64) for it in values_of((self.left, self.right), inputs)
        )
        terms = self.sizes[1]
        return sum_error(terms) * (left @ right) + 2 * terms * SMALLEST_NORMAL

    def addresses(self, batch: str) -> tuple[list[str], bytes]:
        """C for where the output, left and right matrices of a batch start, and the constants."""
        starts, constants = locate((self.left, self.right))
        shapes = (self.shape, self.left.shape, self.right.shape)
        pointers = ("(float *)output", *(f"(const float *){it}" for it in starts))
        places = []
        for pointer, shape in zip(pointers, shapes, strict=True):
            offsets = (
                f" + {batch} / {math.prod(self.batches[axis + 1 :])} % {size}"
                f" * {math.prod(shape[axis + 1 :])}"
                for axis, size in enumerate(shape[:-2])
                if size > 1
            )
            places.append(f"({pointer}{''.join(offsets)})")
        return places, constants

    def each_batch(self, body: str, helpers: Sequence[str] = ()) -> Kernel:
        """A kernel whose `body` sees one product's `out`, `left` and `right`."""
        (out, left, right), constants = self.addresses("batch")
        pointers = f"float *out = {out};\nconst float *left = {left}, *right = {right};"
        batches = rolled_loop("batch", math.prod(self.batches), pointers, body)
        return Kernel(step_function(self.title, len(self.inputs), batches, helpers), constants)

    @property
    def title(self) -> str:
        return f"{math.prod(self.batches)} matrix products, {'x'.join(map(str, self.sizes))}"

    def kernel(self, unroll: int | None) -> Kernel:
        m, k, n = self.sizes
        if unroll is None:
            total = loop("k", k, f"sum += left[y * {k} + k] * right[k * {n} + x];")
            output = lines("float sum = 0;", total, f"out[y * {n} + x] = sum;")
            return self.each_batch(loop("y", m, loop("x", n, output)))
        rows, columns = min(_BLOCK_ROWS.get(unroll, 1), m), min(_BLOCK_COLUMNS, n)
        sums = [(y, x) for y in range(rows) for x in range(columns)]
        turn = lines(
            *(f"float a{y} = a[{y * k}];" for y in range(rows)),
            *(f"float b{x} = b[{x}];" for x in range(columns)),
            *(f"ACCUMULATE(s{y}_{x}, a{y}, b{x});" for y, x in sums),
            f"a++, b += {n};",
        )
        block = lines(
            f"int y = MIN(next_y, {m - rows}), x = MIN(next_x, {n - columns});",
            f"const float *a = left + y * {k}, *b = right + x;",
            *(f"float s{y}_{x} = 0;" for y, x in sums),
            rolled_loop("k", k, turn),
            *(f"out[(y + {y}) * {n} + x + {x}] = s{y}_{x};" for y, x in sums),
        )
        blocks = rolled_loop("next_x", n, block, step=columns)
        return self.each_batch(rolled_loop("next_y", m, blocks, step=rows))
