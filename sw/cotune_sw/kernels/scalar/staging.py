"""The C that copies a tile's input to scratch memory, with its padding."""

import numpy as np

from cotune_sw.c_text import lines, loop, rolled_loop, separate_function
from cotune_sw.operators import Convolution, Pool

_COPY_AND_FILL = """\
typedef {unit} __attribute__((may_alias)) LOCAL(unit);

static inline LOCAL(unit) *LOCAL(copy)(LOCAL(unit) *to, const LOCAL(unit) *from, int count) {{
    ROLLED for (LOCAL(unit) *end = to + (count & ~3); to != end; to += 4, from += 4) {{
        LOCAL(unit) a = from[0], b = from[1], c = from[2], d = from[3];
        to[0] = a, to[1] = b, to[2] = c, to[3] = d;
    }}
    ROLLED for (count &= 3; count; count--) *to++ = *from++;
    return to;
}}

static inline LOCAL(unit) *LOCAL(pad)(LOCAL(unit) *to, int count) {{
    ROLLED for (LOCAL(unit) *end = to + count; to != end;) *to++ = {padding:#x};
    return to;
}}"""


def unit_bytes(operator: Convolution | Pool) -> int:
    """How much one load copies: a word if every pixel starts on one."""
    return 1 if operator.input_shape.channels * operator.dtype.size_bytes % 4 else 4


def gather_function(
    operator: Convolution | Pool,
    pitch: int,
    *,
    im2col: bool,
    source_channels: int | None = None,
    movers: str = _COPY_AND_FILL,
) -> str:
    """`LOCAL(gather)`, for `rows` × `columns` outputs whose windows start at `top`, `left`.

    `pitch` is the distance between the rows that it writes, in elements. With `source_channels`,
    the input's pixels have that many, of which it takes the operator's. `movers` is a template
    that defines `LOCAL(copy)` and `LOCAL(pad)`.
    """
    unit = unit_bytes(operator)
    word = np.full(4, operator.pad_value, operator.dtype.numpy).tobytes()[:4]
    padding, padding_word = (int.from_bytes(word[:size], "little") for size in (unit, 4))
    helpers = movers.format(unit=f"uint{8 * unit}_t", padding=padding, padding_word=padding_word)
    pixel = operator.input_shape.channels * operator.dtype.size_bytes // unit
    channels = operator.input_shape.channels
    stride = pixel * (source_channels or channels) // channels
    body = _im2col if im2col else _patch
    return lines(
        helpers + "\n",
        separate_function(
            "gather",
            "LOCAL(unit) *patch, const LOCAL(unit) *in, int top, int left, int rows, int columns",
            body(operator, pixel, stride, pitch * operator.dtype.size_bytes // unit),
        ),
    )


def _patch(operator: Convolution | Pool, pixel: int, stride: int, pitch: int) -> str:
    (height, width, _), window = operator.input_shape, operator.window
    row = f"in + (y * {width} + left + before) * {stride}"
    copy = f"to = LOCAL(copy)(to, {row}, real * {pixel});"
    if stride != pixel:
        copy = rolled_loop("x", "real", f"to = LOCAL(copy)(to, {row} + x * {stride}, {pixel});")
    return lines(
        f"int height = (rows - 1) * {window.stride.y} + {window.extent.y};",
        f"int width = (columns - 1) * {window.stride.x} + {window.extent.x};",
        "int before = MIN(MAX(-left, 0), width);",
        f"int within = MAX(MIN({width} - left, width) - before, 0);",
        rolled_loop(
            "y",
            "top + height",
            f"int real = (unsigned)y < {height} ? within : 0;",
            f"LOCAL(unit) *to = LOCAL(pad)(patch, before * {pixel});",
            copy,
            f"LOCAL(pad)(to, (width - before - real) * {pixel});",
            f"patch += {pitch};",
            start="top",
        ),
    )


def _im2col(operator: Convolution | Pool, pixel: int, stride: int, pitch: int) -> str:
    (height, width, _), window = operator.input_shape, operator.window
    tap = lines(
        f"int y = top + row * {window.stride.y} + tap_y * {window.dilation.y};",
        f"int x = left + column * {window.stride.x} + tap_x * {window.dilation.x};",
        f"to = (unsigned)y < {height} && (unsigned)x < {width}",
        f"    ? LOCAL(copy)(to, in + (y * {width} + x) * {stride}, {pixel})",
        f"    : LOCAL(pad)(to, {pixel});",
    )
    taps = rolled_loop("tap_y", window.kernel.y, rolled_loop("tap_x", window.kernel.x, tap))
    start = f"LOCAL(unit) *to = patch + row * {pitch};"
    return loop("row", "rows", start, loop("column", "columns", taps))
