"""The kernel of a quantised bilinear resize."""

import numpy as np

from cotune_sw.c_text import kernel_source, lines, loop, rolled_loop
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import RowPlan, register
from cotune_sw.operators import DType
from cotune_sw.operators.bilinear import SHARE_BITS, Bilinear, Neighbours

# In the order in which float32 terms must be added.
_CORNERS = [(row, column) for column in ("left", "right") for row in ("top", "bottom")]
_MOST_UNROLLED = 4  # more would spill registers


class BilinearPlan(RowPlan[Bilinear]):
    def kernel(self) -> Kernel:
        operator = self.operator
        (rows, columns, channels), width = operator.output_shape, operator.input_shape.width
        is_real = operator.dtype.is_floating
        number, whole = ("float", "1.0f") if is_real else ("int32_t", str(1 << SHARE_BITS))
        weights, value = _real() if is_real else _whole()
        unroll = min(self.unroll or 1, _MOST_UNROLLED)
        pixel = lines(
            f"{number} right = columns[x].share, left = {whole} - right;",
            *(
                f"const int8_t *{y}_{x} = {y}_row + "
                f"columns[x].{'before' if x == 'left' else 'after'};"
                for y, x in _CORNERS
            ),
            weights,
            f'_Pragma("GCC unroll {unroll}") ' + loop("c", channels, value),
            f"out += {channels};",
        )
        row = lines(
            f"{number} bottom = rows[y].share, top = {whole} - bottom;",
            "const int8_t *top_row = in + rows[y].before, *bottom_row = in + rows[y].after;",
            rolled_loop("x", columns, pixel),
        )
        body = [
            f"const struct {{ int32_t before, after; {number} share; }} *rows = constants, "
            f"*columns = rows + {rows};",
            rolled_loop("y", rows, row),
        ]
        constants = _packed(operator.rows, width * channels) + _packed(operator.columns, channels)
        title = f"bilinear resize to {rows}x{columns}x{channels}"
        return Kernel(kernel_source(title, DType.INT8, body), constants)


def _whole() -> tuple[str, str]:
    """C for each pixel, and for each of its values."""
    weights = lines(*(f"int32_t {y}_{x}_share = {y} * {x};" for y, x in _CORNERS))
    total = " + ".join(f"{y}_{x}[c] * {y}_{x}_share" for y, x in _CORNERS)
    rounded = f"(sum + {1 << (2 * SHARE_BITS - 1)} - (sum < 0)) >> {2 * SHARE_BITS}"
    return weights, lines(f"int32_t sum = {total};", f"out[c] = {rounded};")


def _real() -> tuple[str, str]:
    # The pins keep the compiler from fusing a product with the sum, which would round once.
    terms = (
        f"term = ({y}_{x}[c] + 128) * {y} * {x}; PIN_FLOAT(term); sum += term;" for y, x in _CORNERS
    )
    return "", lines("float term, sum = 0;", *terms, "out[c] = (int32_t)(sum + 0.5f) - 128;")


def _packed(axis: Neighbours, step: int) -> bytes:
    columns = [axis.before * step, axis.after * step, axis.share.view(np.int32)]
    return np.stack(columns, axis=1).astype(np.int32).tobytes()


register(Bilinear, BilinearPlan.specialiser())
