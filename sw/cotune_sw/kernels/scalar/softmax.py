"""Softmax kernels.

Softmax usually runs once, on a few values, with cold caches. Its time then goes to fetching code
and tables, so both are kept small.
"""

from dataclasses import replace

import numpy as np

from cotune_sw.c_library import EXP_FUNCTION, LIBRARY
from cotune_sw.c_text import braces, kernel_source, lines, literal, loop, rolled_loop
from cotune_sw.fixed_point import (
    LOG_CONSTANTS,
    LOG_SOFTMAX_RANGE,
    LOG_SOFTMAX_SHIFT,
    SOFTMAX_SUM_BITS,
    log_softmax_tables,
    softmax_exponentials,
)
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import (
    WARMING_VALUES,
    Grain,
    Grains,
    RowPlan,
    Specialiser,
    UnrolledPlan,
    register,
)
from cotune_sw.kernels.scalar.elementwise import check_unroll
from cotune_sw.kernels.schedule import Naive, Unrolled
from cotune_sw.operators import DType, LogSoftmax, Shape, Softmax
from cotune_sw.operators.softmax import WholeLogSoftmax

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

_LOGARITHM = """\
static inline int LOCAL(headroom)(int32_t value) {{
    int bits = 0;
    ROLLED for (; !(value >> 30); value <<= 1) bits++;
    return bits;
}}

/* Q12 from 1 up, to Q5. The reference's steps, one for one. */
static inline int32_t LOCAL(logarithm)(uint64_t sum) {{
    int excess = 0;
    ROLLED for (; sum >> 31; sum >>= 1) excess++;
    uint32_t value = sum;
    int own = LOCAL(headroom)(value), lowered = LOCAL(headroom)(LOCAL(multiply)(value, {root}));
    uint32_t least = MIN(2u * LOCAL(multiply)(value << own, {root}), value << lowered);
    int32_t rest = MIN(least, INT32_MAX);
    int quarters = 4 * ({sum_bits} + excess) - MIN(4 * own + 3, 4 * lowered + 1);
    int32_t mean = ((uint32_t)rest + {centre} + 1) >> 1, offset = 2 * (rest - {centre});
    int32_t square = LOCAL(multiply)(offset, offset);
    int32_t cube = LOCAL(multiply)(LOCAL(multiply)(offset, square), {cubic});
    int32_t series = {constant} + offset + LOCAL(multiply)(square, {quadratic});
    int32_t below = LOCAL(multiply)(mean, series) + LOCAL(multiply)(offset, {linear});
    int32_t above = LOCAL(multiply)(offset, rest) + cube;
    above = (above + 32 - (above < 0)) >> 6;
    int32_t whole = LOCAL(multiply)(quarters * (1 << 23), {log_2});
    return 2 * (whole + LOCAL(multiply)(above, LOCAL(reciprocal)(below + (1u << 31))));
}}""".format(sum_bits=SOFTMAX_SUM_BITS, **LOG_CONSTANTS)


def _softmax(operator: Softmax, schedule: Naive | Unrolled) -> Kernel:
    height, width, channels = operator.input_shape
    pragma = ""
    if isinstance(schedule, Unrolled):
        check_unroll(schedule)
        pragma = f'_Pragma("GCC unroll {schedule.unroll}") '

    def each_channel(*body: str) -> str:
        return pragma + loop("c", channels, *body)

    if not operator.dtype.is_floating:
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
        pixel = rolled_loop("pixel", height * width, pixel, advance)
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


class SoftmaxPlan(UnrolledPlan[Softmax]):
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


class WholeLogSoftmaxPlan(RowPlan[WholeLogSoftmax]):
    def kernel(self) -> Kernel:
        pixels, _, channels = self.operator.input_shape
        output = lines(
            "int32_t result = differences[largest - in[c]] - logarithm;",
            f"result = (result + {1 << (LOG_SOFTMAX_SHIFT - 1)} - (result < 0)) "
            f">> {LOG_SOFTMAX_SHIFT};",
            "out[c] = MAX(result + 127, -128);",
        )
        pixel = lines(
            "int32_t largest = in[0];",
            rolled_loop("c", channels, "largest = MAX(in[c], largest);"),
            "uint64_t sum = 0;",
            rolled_loop("c", channels, "sum += (uint32_t)terms[largest - in[c]];"),
            "int32_t logarithm = LOCAL(logarithm)(sum);",
            f"logarithm = MIN(logarithm, {LOG_SOFTMAX_RANGE});",
            rolled_loop("c", channels, output),
            f"in += {channels}, out += {channels};",
        )
        body = [
            "const int32_t *terms = constants, *differences = terms + 256;",
            rolled_loop("pixel", pixels, pixel),
        ]
        title = f"int8 log-softmax over {channels} channels"
        return Kernel(
            kernel_source(title, DType.INT8, body, [_RECIPROCAL, _LOGARITHM]),
            log_softmax_tables(self.operator.input_scale).astype(np.int32).tobytes(),
        )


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
register(WholeLogSoftmax, WholeLogSoftmaxPlan.specialiser())
