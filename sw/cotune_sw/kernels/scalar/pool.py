"""Max and average pool kernels."""

import contextlib
import itertools
import math
from collections.abc import Callable

from cotune_hw.config import CoreConfig
from cotune_sw.c_text import (
    clamp_code,
    kernel_source,
    lines,
    literal,
    loop,
    rolled_loop,
)
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.machine import FLOAT_LATENCY
from cotune_sw.kernels.plan import (
    Grains,
    Plan,
    Specialiser,
    even_parts,
    register,
    tile_grain,
)
from cotune_sw.kernels.scalar.straight_line import StraightLine
from cotune_sw.kernels.schedule import Naive, Pooled
from cotune_sw.operators import NO_PADDING, Pool

MOST_CHANNELS = 16
MOST_UNROLLED_LOADS = 128


def _naive(operator: Pool) -> Kernel:
    channels, value_type = operator.input_shape.channels, operator.dtype.accumulator.c_type
    if operator.type == "avgpool":
        update = "s0 += value;"
    elif operator.dtype.is_floating:
        update = "if (value > s0 || value != value) s0 = value;"
    else:
        update = "if (value > s0) s0 = value;"
    channel = lines(
        f"{value_type} s0 = {_identity(operator)};",
        _each_tap(operator, lines(f"{value_type} value = *pixel;", update), loop),
        _store(operator, 0),
    )
    return _kernel(operator, loop("c", channels, channel))


def _blocked(operator: Pool, schedule: Pooled) -> Kernel:
    _check(operator, schedule)
    (_, width, channels), window = operator.input_shape, operator.window
    lanes, value_type = range(schedule.channels), operator.dtype.accumulator.c_type
    if schedule.taps == "window":
        code = StraightLine(value_type, MOST_CHANNELS + 4)
        offsets = [
            (y * window.dilation.y * width + x * window.dilation.x) * channels
            for y, x in itertools.product(*map(range, window.kernel))
        ]
        corner = f"in + (top * {width} + left) * {channels} + c"
        start = f"const {operator.dtype.c_type} *pixel = {corner};"
    else:
        code = StraightLine(value_type, MOST_CHANNELS + 4, [f"s{i}" for i in lanes])
        offsets = [0]
        start = lines(*(f"{value_type} s{i} = {_identity(operator)};" for i in lanes))
    for offset, lane in itertools.product(offsets, lanes):
        _combine(code, operator, lane, offset + lane)
    # The hardware's maximum drops a NaN, so NaNs are looked for apart.
    finds_nan = operator.type == "maxpool" and operator.dtype.is_floating
    block = lines(
        f"int c = MIN(next_c, {channels - schedule.channels});",
        start,
        *(f"int ordered{lane} = 1;" for lane in lanes if finds_nan),
        code.text() if schedule.taps == "window" else _each_tap(operator, code.text()),
        *(f'if (RARELY(!ordered{i})) s{i} = __builtin_nanf("");' for i in lanes if finds_nan),
        *(_store(operator, lane) for lane in lanes),
    )
    return _kernel(operator, rolled_loop("next_c", channels, block, step=schedule.channels))


def _check(operator: Pool, schedule: Pooled) -> None:
    limit = min(operator.input_shape.channels, MOST_CHANNELS)
    if schedule.channels > limit:
        raise Unsupported(f"the block has {schedule.channels} channels; the limit is {limit}")
    if schedule.taps == "window":
        if operator.window.padding != NO_PADDING:
            raise Unsupported("a padded window cannot be unrolled")
        if (loads := schedule.channels * math.prod(operator.window.kernel)) > MOST_UNROLLED_LOADS:
            raise Unsupported(f"{loads} loads are unrolled; the limit is {MOST_UNROLLED_LOADS}")


def _identity(operator: Pool) -> str:
    return literal(operator.dtype.range.low if operator.type == "maxpool" else 0, operator.dtype)


def _combine(code: StraightLine, operator: Pool, lane: int, offset: int) -> None:
    total, is_float = f"s{lane}", operator.dtype.is_floating
    is_first = total not in code
    value = code.load(total if is_first else f"x{offset}", f"pixel[{offset}]")
    if operator.type == "maxpool" and is_float:
        code.emit(f"ordered{lane} &= {value} == {value};", value)
    if is_first:
        return
    if operator.type == "avgpool":
        code.assign(total, f"{total} + {value}", total, value, latency=FLOAT_LATENCY * is_float)
    else:
        larger = "__builtin_fmaxf" if is_float else "MAX"
        code.assign(total, f"{larger}({total}, {value})", total, value)


def _each_tap(operator: Pool, body: str, make_loop: Callable[..., str] = rolled_loop) -> str:
    (_, width, channels), dilation = operator.input_shape, operator.window.dilation
    place = f"(top + tap_y * {dilation.y}) * {width} + left + tap_x * {dilation.x}"
    pixel = f"const {operator.dtype.c_type} *pixel = in + ({place}) * {channels} + c;"
    row = make_loop("tap_x", "end_x", pixel, body, start="first_x")
    return make_loop("tap_y", "end_y", row, start="first_y")


def _store(operator: Pool, lane: int) -> str:
    total = f"s{lane}"
    if operator.type == "maxpool":
        mean = ""
    elif operator.dtype.is_floating:
        mean = f"{total} *= share;"
    elif operator.halves_up:
        mean = f"{total} = ({total} + 128u * count + count / 2) / count - 128;"
    else:
        mean = f"{total} = ({total} + ({total} < 0 ? -(count / 2) : count / 2)) / count;"
    clamp = clamp_code(total, operator.clamp, operator.dtype, in_range=True)
    return lines(mean, clamp, f"out[c + {lane}] = {total};")


def _tap_range(operator: Pool, axis: int) -> str:
    """Where this pixel's window starts, and which of its taps fall inside the image."""
    name, origin = (("y", "top"), ("x", "left"))[axis]
    window, size = operator.window, operator.input_shape[axis]
    before, after = window.padding[2 * axis : 2 * axis + 2]
    taps, dilation = window.kernel[axis], window.dilation[axis]
    first = f"MAX(({dilation - 1} - {origin}) / {dilation}, 0)" if before else 0
    end = f"MIN(({size + dilation - 1} - {origin}) / {dilation}, {taps})" if after else taps
    return lines(
        f"int {origin} = {name} * {window.stride[axis]} - {before};",
        f"int first_{name} = {first}, end_{name} = {end};",
    )


def _kernel(operator: Pool, each_channel: str) -> Kernel:
    rows, columns, channels = operator.output_shape
    is_mean = operator.type == "avgpool"
    pixel = lines(
        _tap_range(operator, 1),
        "int count = (end_y - first_y) * (end_x - first_x);" if is_mean else "",
        "float share = 1.0f / count;" if is_mean and operator.dtype.is_floating else "",
        each_channel,
        f"out += {channels};",
    )
    body = rolled_loop("y", rows, _tap_range(operator, 0), rolled_loop("x", columns, pixel))
    return Kernel(kernel_source(operator.title, operator.dtype, [body]))


class PoolPlan(Plan[Pool, Naive | Pooled]):
    def kernel(self) -> Kernel:
        operator, schedule = self.operator, self.schedule
        return _blocked(operator, schedule) if isinstance(schedule, Pooled) else _naive(operator)

    def rough_cycles(self) -> float:
        if isinstance(self.schedule, Naive):
            return self.operator.rough_cycles
        each_output = 10 + 4 * math.prod(self.operator.window.kernel)
        return math.prod(self.operator.output_shape) * each_output

    def grains(self) -> Grains:
        return *(tile_grain(self.operator.window, axis, 1) for axis in (0, 1)), None


def _schedules(operator: Pool, core: CoreConfig) -> list[Pooled]:
    found: dict[Pooled, None] = {}
    for taps in ("window", "one"):
        for most in (16, 8, 4):
            schedule = Pooled(even_parts(operator.input_shape.channels, most), taps)
            with contextlib.suppress(Unsupported):
                _check(operator, schedule)
                found[schedule] = None
    return list(found)


register(Pool, Specialiser({Naive: PoolPlan, Pooled: PoolPlan}, _schedules))
