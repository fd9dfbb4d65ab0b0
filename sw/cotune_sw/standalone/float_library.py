"""Elementary functions in C, for firmware that has no maths library."""

import math

from cotune_sw.kernels.softmax import EXP_FUNCTION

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
