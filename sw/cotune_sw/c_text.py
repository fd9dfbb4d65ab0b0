"""Pieces of C text."""

import math
import re
import textwrap
from collections.abc import Iterable

from cotune_hw.numbers import Clamp, DType

_STEP = "static void STEP"

MACROS = """\
#ifndef PIN
/* A pinned value is computed where it is written: the compiler neither moves nor regroups it. */
#define PIN(value) __asm__ volatile("" : "+r"(value))
#ifdef __riscv_flen
#define PIN_FLOAT(value) __asm__ volatile("" : "+f"(value))
/* As an instruction, so that a sum stays in one register: blocks leave none to spare. */
#define ACCUMULATE(sum, a, b) \\
    __asm__ volatile("fmadd.s %0, %1, %2, %0" : "+f"(sum) : "f"(a), "f"(b))
#else
#define PIN_FLOAT PIN
#define ACCUMULATE(sum, a, b) ((sum) += (a) * (b))
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define RARELY(condition) __builtin_expect(condition, 0)
#define MULTIPLY_HIGH(a, b) ((int32_t)((int64_t)(a) * (b) >> 32))
#define ROLLED _Pragma("GCC unroll 1")
#endif
"""


def lines(*parts: str) -> str:
    """The parts that are not empty, one below the other."""
    return "\n".join(part for part in parts if part)


def braces(head: str, *body: str, tail: str = "") -> str:
    opening = f"{head} {{".lstrip()
    return lines(opening, textwrap.indent(lines(*body), "    "), f"}} {tail}".rstrip())


def loop(index: str, limit: int | str, *body: str, step: int = 1, start: int | str = 0) -> str:
    advance = f"{index}++" if step == 1 else f"{index} += {step}"
    return braces(f"for (int {index} = {start}; {index} < {limit}; {advance})", *body)


def rolled_loop(
    index: str, limit: int | str, *body: str, step: int = 1, start: int | str = 0
) -> str:
    """A loop that the compiler does not unroll, so that its code stays small."""
    return "ROLLED " + loop(index, limit, *body, step=step, start=start)


def separate_function(name: str, parameters: str, *body: str) -> str:
    """`LOCAL(name)`, which is never inlined, so that it has all registers to itself."""
    return lines(
        "static __attribute__((noinline)) void", braces(f"LOCAL({name})({parameters})", *body)
    )


def step_function(title: str, inputs: int, body: str, helpers: Iterable[str] = ()) -> str:
    """A whole kernel, whose body sees only the untyped parameters."""
    parameters = "".join(f"const void *input{index}, " for index in range(inputs))
    head = f"{_STEP}(void *output, {parameters}const void *constants, void *scratch)"
    parts = [f"/* {title} */\n{MACROS}".rstrip(), *helpers, braces(head, body)]
    return "\n\n".join(filter(None, parts)) + "\n"


def as_helper(name: str, source: str) -> str:
    """A whole kernel as `LOCAL(name)`, for another kernel to call."""
    return source.replace(_STEP, f"static void LOCAL({name})")


def kernel_source(
    title: str, dtype: DType, body: Iterable[str], helpers: Iterable[str] = (), inputs: int = 1
) -> str:
    """A whole kernel. `body` sees `out`, `constants`, `scratch`, and `in` or `in0` and `in1`."""
    names = ["in"] if inputs == 1 else [f"in{index}" for index in range(inputs)]
    pointers = (f"const {dtype.c_type} *{name} = input{it};" for it, name in enumerate(names))
    text = lines(f"{dtype.c_type} *restrict out = output;", *pointers, *body)
    return step_function(title, inputs, text, helpers)


def literal(value: float, dtype: DType) -> str:
    if not dtype.is_floating:
        return str(int(value))
    if math.isinf(value):
        return "__builtin_inff()" if value > 0 else "-__builtin_inff()"
    return f"{float(value)!r}f"


def clamp_code(name: str, clamp: Clamp, dtype: DType, *, in_range: bool = False) -> str:
    """Clamps a variable and keeps a NaN. `in_range` says that it already fits the type."""
    needless = dtype.range if in_range or dtype.is_floating else (None, None)
    return lines(
        *(
            f"if ({name} {sign} {literal(bound, dtype)}) {name} = {literal(bound, dtype)};"
            for sign, bound, limit in zip("<>", clamp, needless, strict=True)
            if bound != limit
        )
    )


def hidden_sizes(**sizes: int) -> str:
    """Loop limits that the compiler cannot see, so that a layer's slices get the layer's code."""
    return lines(*(f"int {name} = {size}; PIN({name});" for name, size in sizes.items()))


def named_kernel(function: str, attributes: str, source: str) -> str:
    """A kernel's source, between the macros that give its names to `function`."""
    return lines(
        f"#define STEP __attribute__(({attributes})) {function}",
        f"#define LOCAL(name) {function}_##name",
        source,
        "#undef STEP",
        "#undef LOCAL",
    )


def comment_text(text: str) -> str:
    """The user's text, less anything that could end a comment or continue a line."""
    return re.sub(r"[^\w.:-]", "_", text, flags=re.ASCII)
