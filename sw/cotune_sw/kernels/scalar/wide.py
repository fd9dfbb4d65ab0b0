"""The kernel of a convolution with 64-bit sums."""

import numpy as np

from cotune_sw.c_text import clamp_code, kernel_source, lines, loop, rolled_loop
from cotune_sw.fixed_point import SATURATING_SUM
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import Grain, Grains, UnrolledPlan, register, tile_grain
from cotune_sw.operators.wide import WideConvolution

_RUN = 2**16  # so many products still fit in 32 bits
_RESCALE = f"""\
/* As the 32-bit rescaling, in two parts so that no product passes 64 bits. */
static inline int64_t LOCAL(rescale)(int64_t sum, int32_t multiplier, int32_t shift) {{
    if (shift > 0) sum = MIN(MAX(sum, -{SATURATING_SUM}), {SATURATING_SUM}) * (1 << shift);
    int right = MAX(-shift, 0);
    int64_t high = (sum >> 31) * multiplier + (((sum & INT32_MAX) * multiplier + (1 << 30)) >> 31);
    return right ? (high + (1u << (right - 1)) - (high < 0)) >> right : high;
}}"""


class WidePlan(UnrolledPlan[WideConvolution]):
    def kernel(self) -> Kernel:
        operator = self.operator.narrow
        assert operator.rescale
        (height, width, channels), window = operator.input_shape, operator.window
        rows, columns, filters = operator.output_shape
        depth, (top, _, left, _) = operator.weights.shape[3], window.padding
        product = f"part += weights[c] * (pixel[c] - {operator.input_zero_point});"
        run = lines(
            f"int32_t part = 0, end = MIN(start + {_RUN}, {depth});",
            f'_Pragma("GCC unroll {self.unroll or 1}") ' + loop("c", "end", product, start="start"),
            "sum += part;",
        )
        tap = lines(
            f"int row = y * {window.stride.y} + tap_y * {window.dilation.y} - {top};",
            f"int column = x * {window.stride.x} + tap_x * {window.dilation.x} - {left};",
            f"const int8_t *pixel = group + (row * {width} + column) * {channels};",
            f"if (0 <= row && row < {height} && 0 <= column && column < {width})",
            rolled_loop("start", depth, run, step=_RUN),
            f"weights += {depth};",
        )
        output = lines(
            f"const int8_t *group = in + f / {filters // operator.groups} * {depth};",
            "int64_t sum = numbers[f][0];",
            rolled_loop("tap_y", window.kernel.y, rolled_loop("tap_x", window.kernel.x, tap)),
            "sum = LOCAL(rescale)(sum, numbers[f][1], numbers[f][2]);",
            f"sum += {operator.output_zero_point};",
            clamp_code("sum", operator.clamp, operator.dtype),
            "*out++ = sum;",
        )
        pixel = lines(
            f"const int8_t *weights = (const int8_t *)(numbers + {filters});",
            rolled_loop("f", filters, output),
        )
        body = [
            "const int32_t (*numbers)[3] = constants;",
            rolled_loop("y", rows, rolled_loop("x", columns, pixel)),
        ]
        numbers = np.stack([operator.bias, operator.rescale.multiplier, operator.rescale.shift], 1)
        return Kernel(
            kernel_source(f"{operator.title}, 64-bit sums", operator.dtype, body, [_RESCALE]),
            numbers.astype(np.int32).tobytes() + operator.weights.tobytes(),
        )

    def grains(self) -> Grains:
        operator = self.operator.narrow
        filters = Grain(1, 1) if operator.groups == 1 else None
        return tile_grain(operator.window, 0, 1), tile_grain(operator.window, 1, 1), filters


register(WideConvolution, WidePlan.specialiser())
