"""Matrix products, in register blocks."""

import math
from collections.abc import Sequence

from cotune_sw.c_text import lines, loop, rolled_loop, step_function
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.loops import locate
from cotune_sw.kernels.plan import RowPlan, register
from cotune_sw.operators import MatrixProduct

_BLOCK_ROWS = {4: 4, 8: 5}  # by `unroll`; a block has four columns
_BLOCK_COLUMNS = 4


def matrix_addresses(operator: MatrixProduct, batch: str) -> tuple[list[str], bytes]:
    """C for where the output, left and right matrices of a batch start, and the constants."""
    starts, constants = locate((operator.left, operator.right))
    shapes = (operator.shape, operator.left.shape, operator.right.shape)
    pointers = ("(float *)output", *(f"(const float *){it}" for it in starts))
    places = []
    for pointer, shape in zip(pointers, shapes, strict=True):
        offsets = (
            f" + {batch} / {math.prod(operator.batches[axis + 1 :])} % {size}"
            f" * {math.prod(shape[axis + 1 :])}"
            for axis, size in enumerate(shape[:-2])
            if size > 1
        )
        places.append(f"({pointer}{''.join(offsets)})")
    return places, constants


def each_batch(operator: MatrixProduct, body: str, helpers: Sequence[str] = ()) -> Kernel:
    """A kernel whose `body` sees one product's `out`, `left` and `right`."""
    (out, left, right), constants = matrix_addresses(operator, "batch")
    pointers = f"float *out = {out};\nconst float *left = {left}, *right = {right};"
    batches = rolled_loop("batch", math.prod(operator.batches), pointers, body)
    return Kernel(step_function(operator.title, len(operator.inputs), batches, helpers), constants)


class MatrixPlan(RowPlan[MatrixProduct]):
    def kernel(self) -> Kernel:
        operator, unroll = self.operator, self.unroll
        m, k, n = operator.sizes
        if unroll is None:
            total = loop("k", k, f"sum += left[y * {k} + k] * right[k * {n} + x];")
            output = lines("float sum = 0;", total, f"out[y * {n} + x] = sum;")
            return each_batch(operator, loop("y", m, loop("x", n, output)))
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
        return each_batch(operator, rolled_loop("next_y", m, blocks, step=rows))


register(MatrixProduct, MatrixPlan.specialiser())
