"""Rescaling and elementary functions in C, for firmware that has no maths library."""

import math

from cotune_hw.numbers import DType
from cotune_sw.c_text import literal
from cotune_sw.fixed_point import Rescale

RESCALE_FUNCTION = """\
/* value * multiplier * 2^(shift - 31), rounded twice as TensorFlow Lite Micro does. */
static inline __attribute__((always_inline)) int32_t
LOCAL(rescale)(int32_t value, int32_t multiplier, int32_t shift) {
    int left = MAX(shift, 0), right = left - shift;
    int32_t raised = (int32_t)((uint32_t)value << left);
    int32_t high = (int32_t)(((int64_t)raised * multiplier + (1 << 30)) >> 31);
    int32_t mask = (int32_t)((1u << right) - 1);
    return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0));
}"""

_TAYLOR_TERMS = "".join(
    f"\n    series = series * rest + {literal(1 / math.factorial(power), DType.FLOAT32)};"
    for power in range(6, -1, -1)
)
EXP_FUNCTION = f"""\
/* e^x for x <= 0: 2^n times Taylor's series of the rest. Results below e^-87 become zero. */
static inline float LOCAL(exp)(float x) {{
    if (RARELY(x < -87.0f)) return 0.0f;
    union {{ float value; uint32_t bits; }} power = {{x * {math.log2(math.e)!r}f + 0x1.8p23f}};
    float n = power.value - 0x1.8p23f;
    /* ln 2 in two parts, the first so short that its product with n is exact. */
    float rest = (x - n * 0x1.62ep-1f) - n * {math.log(2) - float.fromhex("0x1.62ep-1")!r}f;
    float series = {1 / math.factorial(7)!r}f;{_TAYLOR_TERMS}
    power.bits = (power.bits + 127) << 23;
    return series * power.value;
}}"""

_ATANH_TERMS = "".join(
    f"\n    series = series * square + {2 / power!r}f;" for power in range(13, 0, -2)
)
_OTHERS = f"""\
static inline float LOCAL(sigmoid)(float x) {{
    float small = LOCAL(exp)(-__builtin_fabsf(x));
    return (x < 0 ? small : 1.0f) / (1.0f + small);
}}

static inline float LOCAL(tanh)(float x) {{
    float size = __builtin_fabsf(x);
    if (size < 0.25f) {{ /* Taylor's series, where the quotient below would cancel */
        float square = x * x;
        float tail = {2 / 15!r}f + square * ({-17 / 315!r}f + square * {62 / 2835!r}f);
        return x + x * square * ({-1 / 3!r}f + square * tail);
    }}
    float small = LOCAL(exp)(-2.0f * size);
    return __builtin_copysignf((1.0f - small) / (1.0f + small), x);
}}

/* e^x - 1 for x <= 0. */
static inline float LOCAL(expm1)(float x) {{
    float half = LOCAL(tanh)(0.5f * x);
    return 2.0f * half / (1.0f - half);
}}

/* ln(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x)). */
static inline float LOCAL(log1p)(float x) {{
    float ratio = x / (2.0f + x), square = ratio * ratio;
    float series = {2 / 15!r}f;{_ATANH_TERMS}
    return series * ratio;
}}

/* ln x for a positive, normal x. */
static inline float LOCAL(log)(float x) {{
    if (RARELY(!(x < __builtin_inff()))) return x;
    union {{ float value; int32_t bits; }} number = {{x}};
    float exponent = (number.bits >> 23) - 127;
    number.bits = (number.bits & 0x7fffff) | 0x3f800000;
    return exponent * {math.log(2)!r}f + LOCAL(log1p)(number.value - 1.0f);
}}

static inline float LOCAL(softplus)(float x) {{
    return (x > 0 ? x : 0.0f) + LOCAL(log1p)(LOCAL(exp)(-__builtin_fabsf(x)));
}}

/* x^y for a positive, normal x. */
static inline float LOCAL(power)(float x, float y) {{
    float exponent = y * LOCAL(log)(x), small = LOCAL(exp)(-__builtin_fabsf(exponent));
    return exponent > 0 ? 1.0f / small : small;
}}

/* Keeps a NaN. */
static inline float LOCAL(clip)(float x, float low, float high) {{
    if (x < low) x = low;
    return x > high ? high : x;
}}"""

SQUARE_ROOT = """\
static inline float LOCAL(root)(float value) {
#ifdef __riscv_flen
    __asm__("fsqrt.s %0, %0" : "+f"(value));
    return value;
#else
    return __builtin_sqrtf(value);
#endif
}"""

LIBRARY = [EXP_FUNCTION, SQUARE_ROOT, _OTHERS]


def rescale_call(value: str, rescale: Rescale) -> str:
    """Of `RESCALE_FUNCTION`, for a factor that all channels share."""
    return f"LOCAL(rescale)({value}, {rescale.multiplier[0]}, {rescale.shift[0]})"
