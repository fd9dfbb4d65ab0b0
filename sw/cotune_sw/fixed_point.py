"""The integer arithmetic of TensorFlow Lite Micro, on int64 arrays that hold int32 values.

"Qm" below is a 32-bit number with m integer bits and 31 - m fraction bits.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

ADD_HEADROOM_BITS = 20
INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1
SOFTMAX_DIFFERENCE_BITS = 5  # integer bits of a scaled difference from the largest input
SOFTMAX_SUM_BITS = 12  # integer bits of the sum of exponentials


@dataclass(frozen=True, eq=False)
class Rescale:
    """Multiplies by `multiplier * 2 ** (shift - 31)`, rounding twice as gemmlowp does.

    Both are int32 arrays with one entry per output channel, or with one entry in an `Add`.
    """

    multiplier: np.ndarray
    shift: np.ndarray


def round_half_away(values: ArrayLike) -> np.ndarray:
    """Rounds as C's `round` does."""
    values = np.asarray(values, np.float64)
    whole = np.trunc(values)
    return (whole + np.trunc(2 * (values - whole))).astype(np.int64)


def make_rescale(factors: ArrayLike) -> Rescale:
    """The nearest multiplier and shift to each real factor. Factors below 2**-32 become zero."""
    fraction, shift = np.frexp(np.atleast_1d(np.asarray(factors, np.float64)))
    multiplier = round_half_away(fraction * 2**31)
    carry = multiplier == 2**31
    multiplier, shift = multiplier >> carry, shift + carry
    kept = shift >= -31
    return Rescale((multiplier * kept).astype(np.int32), (shift * kept).astype(np.int32))


def quantize_multiplier(factor: float) -> tuple[int, int]:
    """`(multiplier, shift)` such that `factor` is about `multiplier * 2 ** (shift - 31)`."""
    rescale = make_rescale(factor)
    return int(rescale.multiplier[0]), int(rescale.shift[0])


def add_rescales(
    first_scale: float, second_scale: float, output_scale: float
) -> tuple[tuple[Rescale, Rescale], Rescale]:
    """The `input_rescales` and the `rescale` of an int8 `Add`."""
    common = 2 * max(first_scale, second_scale)
    inputs = make_rescale(first_scale / common), make_rescale(second_scale / common)
    return inputs, make_rescale(common / (2**ADD_HEADROOM_BITS * output_scale))


def wrap_int32(values: np.ndarray) -> np.ndarray:
    """The low 32 bits, signed: what a register keeps of a result that overflows."""
    return values.astype(np.int32).astype(np.int64)


def high_multiply(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """`first * second / 2**31`, with halves rounded up."""
    product = np.asarray(first, np.int64) * np.asarray(second, np.int64)
    return np.minimum((product + 2**30) >> 31, INT32_MAX)


def rounding_shift(values: np.ndarray, bits: ArrayLike) -> np.ndarray:
    """`values / 2**bits`, with halves rounded away from zero."""
    bits = np.asarray(bits, np.int64)
    half = (1 << bits) >> 1
    return (values + half - ((values < 0) & (bits > 0))) >> bits


def apply_rescale(values: ArrayLike, rescale: Rescale) -> np.ndarray:
    """Rescales int32 values whose last axis is the channel. The result is an int64 array."""
    shift = rescale.shift.astype(np.int64)
    raised = wrap_int32(np.asarray(values, np.int64) << np.maximum(shift, 0))
    return rounding_shift(high_multiply(raised, rescale.multiplier), np.maximum(-shift, 0))


def softmax_exponentials(input_scale: float) -> np.ndarray:
    """256 int32 values in Q0: entry d is the exponential of an input d below its pixel's largest.

    Differences that are too large for the fixed-point format give 0.
    """
    fraction_bits = 31 - SOFTMAX_DIFFERENCE_BITS
    rescale = make_rescale(min(input_scale * 2**fraction_bits, INT32_MAX))
    largest = (2**SOFTMAX_DIFFERENCE_BITS - 1) * 2.0 ** (fraction_bits - int(rescale.shift[0]))
    differences = np.arange(256)
    in_range = differences <= largest
    exponentials = _exp_of_negative(apply_rescale(-differences * in_range, rescale))
    return (exponentials * in_range).astype(np.int32)


def softmax_int8(values: np.ndarray, input_scale: float) -> np.ndarray:
    """Softmax over the last axis, giving int8 of scale 1/256 and zero point -128."""
    differences = values.max(axis=-1, keepdims=True).astype(np.int64) - values
    exponentials = softmax_exponentials(input_scale).astype(np.int64)[differences]
    total = rounding_shift(exponentials, SOFTMAX_SUM_BITS).sum(axis=-1, keepdims=True)
    # Every output is already -128 well before the sum saturates.
    total = np.minimum(total, INT32_MAX)
    leading_zeros = 32 - np.frexp(total)[1].astype(np.int64)
    reciprocal = _reciprocal_of_one_plus((total << leading_zeros) - 2**31)
    shares = rounding_shift(
        high_multiply(reciprocal, exponentials), SOFTMAX_SUM_BITS - leading_zeros + 31 - 8
    )
    return np.minimum(shares - 128, 127).astype(np.int8)


def _constant(value: float, integer_bits: int = 0) -> int:
    return round(value * 2 ** (31 - integer_bits))


def _saturating_shift(values: np.ndarray, bits: int) -> np.ndarray:
    return np.clip(values << bits, INT32_MIN, INT32_MAX)


def _exp_of_negative(values: np.ndarray) -> np.ndarray:
    """Q5 to Q0: a series for the last quarter, times a constant for each higher bit."""
    quarter = _constant(1 / 4, SOFTMAX_DIFFERENCE_BITS)
    last_quarter = (values & (quarter - 1)) - quarter
    result = _exp_within_quarter(last_quarter << SOFTMAX_DIFFERENCE_BITS)
    quarters = (last_quarter - values) // quarter
    for bit in range(SOFTMAX_DIFFERENCE_BITS + 2):
        scaled = high_multiply(result, _constant(math.exp(-(2**bit) / 4)))
        result = np.where(quarters >> bit & 1, scaled, result)
    return np.where(values == 0, INT32_MAX, result)


def _exp_within_quarter(values: np.ndarray) -> np.ndarray:
    """Q0 in [-1/4, 0) to Q0, by Taylor's series around -1/8."""
    x = values + _constant(1 / 8)
    square = high_multiply(x, x)
    cube, fourth = high_multiply(square, x), high_multiply(square, square)
    tail = high_multiply(rounding_shift(fourth, 2) + cube, _constant(1 / 3)) + square
    centre = _constant(math.exp(-1 / 8))
    return centre + high_multiply(centre, x + rounding_shift(tail, 1))


def _reciprocal_of_one_plus(values: np.ndarray) -> np.ndarray:
    """Q0 in [0, 1) to Q0, by three Newton-Raphson steps in Q2."""
    half_divisor = (values + INT32_MAX + 1) >> 1
    estimate = _constant(48 / 17, 2) + high_multiply(half_divisor, _constant(-32 / 17, 2))
    for _ in range(3):
        error = _constant(1, 2) - high_multiply(half_divisor, estimate)
        estimate = estimate + _saturating_shift(high_multiply(estimate, error), 2)
    return _saturating_shift(estimate, 1)
