"""Softmax kernels.

Softmax usually runs once, on a few values, with cold caches. Its time then goes to fetching code
and tables, so both are kept small.
"""

from dataclasses import replace

import numpy as np

from cotune_sw.c_library import EXP_FUNCTION, LIBRARY
from cotune_sw.c_text import braces, kernel_source, lines, literal, loop, rolled_loop
from cotune_sw.fixed_point import SOFTMAX_SUM_BITS, softmax_exponentials
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import (
    WARMING_VALUES,
    Grain,
    Grains,
    Plan,
    RowPlan,
    Specialiser,
    register,
)
from cotune_sw.kernels.scalar.elementwise import check_unroll
from cotune_sw.kernels.schedule import Naive, Unrolled
from cotune_sw.operators import DType, LogSoftmax, Shape, Softmax

_RECIPROCAL = f"""\
/* a * b / 2^31, with halves rounded up. */
static inline int32_t LOCAL(multiply)(int32_t a, int32_t b) {{
    return 2 * MULTIPLY_HIGH(a, b) + (int32_t)((((uint32_t)a * b >> 30) + 1) >> 1);
}}

/* 2^62 / value, for a value whose top bit is set: three Newton-Raphson steps. */
static inline uint32_t LOCAL(reciprocal)(uint32_t value) {{
    int32_t half = value >> 1;
    int32_t estimate = {round(48 / 17 * 2**29)} + LOCAL(multiply)(half, {round(-32 / 17 * 2**29)});
    ROLLED for (int step = 0; step < 3; step++) {{
        estimate += 4 * LOCAL(multiply)(estimate, (1 << 29) - LOCAL(multiply)(half, estimate));
    }}
    return estimate >> 30 ? INT32_MAX : 2 * estimate;
}}"""


def _softmax(operator: Softmax, schedule: Naive | Unrolled) -> Kernel:
    height, width, channels = operator.input_shape
    pragma = ""
    if isinstance(schedule, Unrolled):
        check_unroll(schedule)
        pragma = f'_Pragma("GCC unroll {schedule.unroll}") '

    def each_channel(*body: str) -> str:
        return pragma + loop("c", channels, *body)

    if operator.dtype is DType.INT8:
        table = softmax_exponentials(operator.input_scale)
        if pragma:
            table = _without_tail(table)
        summing, scaling, outputs = _int8_passes(channels, len(table))
        constants, helper = table.tobytes(), _RECIPROCAL
    else:
        summing, scaling, outputs = _float32_passes(operator.input_scale, divides=not pragma)
        constants, helper = b"", EXP_FUNCTION
    pixel = lines(
        f"{operator.dtype.accumulator.c_type} largest = in[0];",
        each_channel("largest = MAX(in[c], largest);"),
        f"{'uint32_t' if constants else 'float'} sum = 0;",
        each_channel(summing),
        scaling,
        each_channel(outputs),
    )
    if height * width > 1:
        advance = f"in += {channels}, out += {channels};"
        pixel = braces(
            f"ROLLED for (int pixel = 0; pixel < {height * width}; pixel++)", pixel, advance
        )
    body = ["const uint32_t *exponentials = constants;" if constants else "", pixel]
    title = f"{operator.dtype} softmax over {channels} channels"
    return Kernel(kernel_source(title, operator.dtype, body, [helper]), constants)


def _without_tail(table: np.ndarray) -> np.ndarray:
    """Less the exponentials that round to nothing, both in the sum and in the output."""
    return table[: np.flatnonzero(table >> (SOFTMAX_SUM_BITS - 1))[-1] + 1]


def _int8_passes(channels: int, table_size: int) -> tuple[str, str, str]:
    def if_in_table(*body: str) -> str:
        body = ("uint32_t exponential = exponentials[largest - in[c]];", *body)
        is_whole = table_size == 256
        return lines(*body) if is_whole else braces(f"if (largest - in[c] < {table_size})", *body)

    largest_term = 1 << (31 - SOFTMAX_SUM_BITS)
    summing = if_in_table(
        f"sum += (exponential + {1 << (SOFTMAX_SUM_BITS - 1)}) >> {SOFTMAX_SUM_BITS};",
        "sum = MIN(sum, INT32_MAX);" if channels * largest_term >= 2**31 else "",
    )
    known_zeros = 32 - min(channels * largest_term, 2**31 - 1).bit_length()
    # From a shift of 31 on, every output is -128.
    may_overshift = SOFTMAX_SUM_BITS + 22 - known_zeros > 31
    scaling = lines(
        f"int shift = {SOFTMAX_SUM_BITS + 22 - known_zeros};",
        f"for (sum <<= {known_zeros}; !(sum >> 31); sum <<= 1) shift--;",
        "shift = MIN(shift, 31);" if may_overshift else "",
        "uint32_t reciprocal = LOCAL(reciprocal)(sum);",
    )
    share = if_in_table(
        "share = ((uint64_t)reciprocal * exponential + (1 << 30)) >> 32;",
        "share = (share + (1u << (shift - 1))) >> shift;",
        "share -= share >> 8; /* 256 saturates */",
    )
    outputs = lines("uint32_t share = 0;", share, "out[c] = share - 128;")
    return summing, scaling, outputs


def _float32_passes(scale: float, *, divides: bool) -> tuple[str, str, str]:
    factor = "" if scale == 1 else f" * {literal(scale, DType.FLOAT32)}"
    summing = f"sum += out[c] = LOCAL(exp)((in[c] - largest){factor});"
    if divides:
        return summing, "", "out[c] /= sum;"
    return summing, "float reciprocal = 1.0f / sum;", "out[c] *= reciprocal;"


class SoftmaxPlan(Plan[Softmax, Naive | Unrolled]):
    def kernel(self) -> Kernel:
        return _softmax(self.operator, self.schedule)

    def grains(self) -> Grains:
        return Grain(1, max(WARMING_VALUES // self.operator.input_shape.channels, 2)), None, None


class LogSoftmaxPlan(RowPlan[LogSoftmax]):
    def kernel(self) -> Kernel:
        operator = self.operator
        body = rolled_loop(
            "pixel",
            operator.pixels,
            "float largest = in[0], sum = 0;",
            rolled_loop("c", operator.channels, "largest = MAX(in[c], largest);"),
            rolled_loop("c", operator.channels, "sum += LOCAL(exp)(in[c] - largest);"),
            "float logarithm = LOCAL(log)(sum);",
            rolled_loop("c", operator.channels, "out[c] = (in[c] - largest) - logarithm;"),
            f"in += {operator.channels}, out += {operator.channels};",
        )
        title = f"log-softmax over {operator.channels} channels"
        return Kernel(kernel_source(title, operator.dtype, [body], LIBRARY))


def _as_column(operator: Softmax) -> Softmax:
    height, width, channels = operator.input_shape
    return replace(operator, input_shape=Shape(height * width, 1, channels))


register(
    Softmax,
    Specialiser(
        {Naive: SoftmaxPlan, Unrolled: SoftmaxPlan},
        lambda operator, core: [Unrolled(4), Unrolled(1)],
        as_seen=_as_column,
    ),
)
register(LogSoftmax, LogSoftmaxPlan.specialiser())
