"""Convolution, depthwise and dense kernels, in int8 and float32.

Where sizes do not divide, the last block overlaps the one before it. So there is one block
routine, and no block computes on anything but its own outputs' windows.
"""

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.block import BlockWriter, pack_filters
from cotune_sw.kernels.block_plan import BlockPlan, as_column, convolution_rescaling
from cotune_sw.kernels.c_text import (
    ELEMENT,
    VALUE,
    braces,
    clamp_code,
    hidden_sizes,
    kernel_source,
    lines,
    loop,
    rolled_loop,
    window_title,
)
from cotune_sw.kernels.finish import RESCALE_FUNCTION, check_rescaling
from cotune_sw.kernels.packing import record_type
from cotune_sw.kernels.schedule import Tiled
from cotune_sw.kernels.staging import gather_function
from cotune_sw.operators import Convolution


def naive_convolution(operator: Convolution) -> Kernel:
    """One output at a time: each row, each filter, each column."""
    dtype, window, rescale = operator.dtype, operator.window, operator.rescale
    (height, width, channels), (rows, columns, filters) = (
        operator.input_shape,
        operator.output_shape,
    )
    depth, taps = operator.weights.shape[3], operator.weights[0].size
    value = f"(pixel[c] - {operator.input_zero_point})" if rescale else "pixel[c]"
    tap = lines(
        f"int in_x = x * {window.stride.x} + tap_x * {window.dilation.x} - {window.padding.left};",
        f"if (in_x < 0 || in_x >= {width}) continue;",
        f"const {ELEMENT[dtype]} *pixel = group + (in_y * {width} + in_x) * {channels};",
        f"const {ELEMENT[dtype]} *w = filter + (tap_y * {window.kernel.x} + tap_x) * {depth};",
        loop("c", depth, f"sum += {value} * w[c];"),
    )
    tap_row = lines(
        f"int in_y = y * {window.stride.y} + tap_y * {window.dilation.y} - {window.padding.top};",
        f"if (in_y < 0 || in_y >= {height}) continue;",
        loop("tap_x", window.kernel.x, tap),
    )
    rescaled = f"LOCAL(rescale)(sum, multipliers[f], shifts[f]) + {operator.output_zero_point}"
    output = lines(
        f"{VALUE[dtype]} sum = bias[f];",
        loop("tap_y", window.kernel.y, tap_row),
        f"sum = {rescaled};" if rescale else "",
        clamp_code("sum", operator.clamp, dtype),
        f"out[(y * {columns} + x) * {filters} + f] = sum;",
    )
    group = f" + f / {filters // operator.groups} * {depth}" if operator.groups > 1 else ""
    each_filter = lines(
        f"const {ELEMENT[dtype]} *group = in{group}, *filter = weights + f * {taps};",
        loop("x", "columns", output),
    )
    numbers = [operator.bias, *((rescale.multiplier, rescale.shift) if rescale else ())]
    body = [
        f"const {VALUE[dtype]} *bias = constants;",
        f"const int32_t *multipliers = bias + {filters}, *shifts = bias + {2 * filters};"
        if rescale
        else "",
        f"const {ELEMENT[dtype]} *weights = (const void *)(bias + {len(numbers) * filters});",
        hidden_sizes(rows=rows, columns=columns, filters=filters),
        loop("y", "rows", loop("f", "filters", each_filter)),
    ]
    source = kernel_source(
        window_title(operator), dtype, body, [RESCALE_FUNCTION if rescale else ""]
    )
    return Kernel(source, np.concatenate(numbers).tobytes() + operator.weights.tobytes())


def tiled_convolution(operator: Convolution, schedule: Tiled) -> Kernel:
    plan = BlockPlan(as_column(operator), schedule)
    plan.check()
    check_rescaling(schedule.rescaling, convolution_rescaling(operator))
    records = pack_filters(plan)
    helpers = [
        record_type(records.dtype),
        plan.finish.helper,
        BlockWriter(plan).function(),
        _tile_function(plan),
        gather_function(operator, plan.pitch, im2col=schedule.staging == "im2col")
        if plan.gathers
        else "",
    ]
    title = f"{window_title(operator)}\n   {schedule}"
    source = kernel_source(title, operator.dtype, _tiles(plan), helpers)
    return Kernel(source, records.tobytes(), plan.scratch_elements * operator.dtype.size_bytes)


def _tiles(plan: BlockPlan) -> list[str]:
    operator, block, window = plan.operator, plan.schedule.block, plan.operator.window
    (height, width, channels), (rows, columns, filters) = (
        operator.input_shape,
        operator.output_shape,
    )
    gather = "LOCAL(gather)(scratch, input0, top, left, rows, columns);"
    staging = [
        f"const {ELEMENT[operator.dtype]} *source = in + (top * {width} + left) * {channels};"
    ]
    if plan.schedule.staging != "in_place":
        staging = [gather, "const void *source = scratch;"]
    elif plan.gathers:
        staging += [
            f"int bottom = top + (rows - 1) * {window.stride.y} + {window.extent.y};",
            f"int right = left + (columns - 1) * {window.stride.x} + {window.extent.x};",
            braces(
                f"if (top < 0 || left < 0 || bottom > {height} || right > {width})",
                gather,
                "source = scratch;",
            ),
        ]
    tile = lines(
        f"int x = MIN(next_x, width - {block.columns});",
        f"int columns = MIN({plan.tile.x}, width - x);",
        f"int left = x * {window.stride.x} - {window.padding.left};",
        *staging,
        f"LOCAL(tile)(out + (y * {columns} + x) * {filters}, source, constants, rows, columns);",
    )
    band = lines(
        f"int y = MIN(next_y, height - {block.rows});",
        f"int rows = MIN({plan.tile.y}, height - y);",
        f"int top = y * {window.stride.y} - {window.padding.top};",
        loop("next_x", "width", tile, step=plan.tile.x),
    )
    return [
        hidden_sizes(height=rows, width=columns),
        loop("next_y", "height", band, step=plan.tile.y),
    ]


def _tile_function(plan: BlockPlan) -> str:
    operator, block, element = plan.operator, plan.schedule.block, ELEMENT[plan.operator.dtype]
    _, width, filters = operator.output_shape
    output_place, input_place = ["out", "f"], ["in"]
    if operator.groups > 1:
        output_place.append(f"group * {plan.group_filters}")
        input_place.append(f"group * {operator.weights.shape[3]}")
    # Each axis is an index, its limit and its step. One that takes a single turn needs no loop.
    pixel_axes = []
    if plan.tile.y > block.rows:
        pixel_axes.append(("y", "rows", block.rows))
        output_place.append(f"y * {width * filters}")
        input_place.append(f"y * {plan.pixel_step.y}")
    if plan.tile.x > block.columns:
        pixel_axes.append(("x", "columns", block.columns))
        output_place.append(f"x * {filters}")
        input_place.append(f"x * {plan.pixel_step.x}")
    body = f"LOCAL(block)({' + '.join(output_place)}, {' + '.join(input_place)}, filters);"
    if plan.schedule.outer == "filters":
        body = _each_filter_block(plan, _each_block(pixel_axes, body))
    else:
        body = _each_block(pixel_axes, _each_filter_block(plan, body))
    return lines(
        "static __attribute__((noinline)) void",
        braces(
            f"LOCAL(tile)({element} *out, const {element} *in, const LOCAL(filters) *first, "
            "int rows, int columns)",
            body,
        ),
    )


def _each_block(axes: list[tuple[str, str, int]], body: str) -> str:
    for index, limit, step in reversed(axes):
        if step == 1:
            body = rolled_loop(index, limit, body)
        else:
            start = f"int {index} = MIN(next_{index}, {limit} - {step});"
            body = rolled_loop(f"next_{index}", limit, start, body, step=step)
    return body


def _each_filter_block(plan: BlockPlan, body: str) -> str:
    groups, size = plan.operator.groups, plan.schedule.block.filters
    body = lines(body, "filters++;")
    if plan.group_filters == size and groups > 1:
        body = lines("int f = 0;", body)
    else:
        axis = ("f", "count", size)
        body = lines(hidden_sizes(count=plan.group_filters), _each_block([axis], body))
    if groups > 1:
        body = lines(hidden_sizes(groups=groups), rolled_loop("group", "groups", body))
    return lines("const LOCAL(filters) *filters = first;", body)
