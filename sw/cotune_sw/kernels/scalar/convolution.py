"""Convolution, depthwise and dense kernels, in int8 and float32.

Where sizes do not divide, the last block overlaps the one before it. So there is one block
routine, and no block computes on anything but its own outputs' windows.
"""

import numpy as np

from cotune_sw.c_text import (
    braces,
    clamp_code,
    hidden_sizes,
    kernel_source,
    lines,
    loop,
    rolled_loop,
    separate_function,
)
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.scalar.block import BlockWriter, pack_filters
from cotune_sw.kernels.scalar.block_plan import BlockPlan, as_column, convolution_rescaling
from cotune_sw.kernels.scalar.finish import RESCALE_FUNCTION, check_rescaling
from cotune_sw.kernels.scalar.packing import record_type
from cotune_sw.kernels.scalar.staging import gather_function
from cotune_sw.kernels.schedule import Tiled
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
        f"const {dtype.c_type} *pixel = group + (in_y * {width} + in_x) * {channels};",
        f"const {dtype.c_type} *w = filter + (tap_y * {window.kernel.x} + tap_x) * {depth};",
        loop("c", depth, f"sum += {value} * w[c];"),
    )
    tap_row = lines(
        f"int in_y = y * {window.stride.y} + tap_y * {window.dilation.y} - {window.padding.top};",
        f"if (in_y < 0 || in_y >= {height}) continue;",
        loop("tap_x", window.kernel.x, tap),
    )
    rescaled = f"LOCAL(rescale)(sum, multipliers[f], shifts[f]) + {operator.output_zero_point}"
    output = lines(
        f"{dtype.accumulator.c_type} sum = bias[f];",
        loop("tap_y", window.kernel.y, tap_row),
        f"sum = {rescaled};" if rescale else "",
        clamp_code("sum", operator.clamp, dtype),
        f"out[(y * {columns} + x) * {filters} + f] = sum;",
    )
    group = f" + f / {filters // operator.groups} * {depth}" if operator.groups > 1 else ""
    each_filter = lines(
        f"const {dtype.c_type} *group = in{group}, *filter = weights + f * {taps};",
        loop("x", "columns", output),
    )
    numbers = [operator.bias, *((rescale.multiplier, rescale.shift) if rescale else ())]
    body = [
        f"const {dtype.accumulator.c_type} *bias = constants;",
        f"const int32_t *multipliers = bias + {filters}, *shifts = bias + {2 * filters};"
        if rescale
        else "",
        f"const {dtype.c_type} *weights = (const void *)(bias + {len(numbers) * filters});",
        hidden_sizes(rows=rows, columns=columns, filters=filters),
        loop("y", "rows", loop("f", "filters", each_filter)),
    ]
    source = kernel_source(operator.title, dtype, body, [RESCALE_FUNCTION if rescale else ""])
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
    title = f"{operator.title}\n   {schedule}"
    source = kernel_source(title, operator.dtype, each_tile(plan, _tile(plan)), helpers)
    return Kernel(source, records.tobytes(), plan.scratch_elements * operator.dtype.size_bytes)


def _tile(plan: BlockPlan) -> str:
    operator, window = plan.operator, plan.operator.window
    (height, width, channels), (_, columns, filters) = operator.input_shape, operator.output_shape
    gather = "LOCAL(gather)(scratch, input0, top, left, rows, columns);"
    staging = [f"const {operator.dtype.c_type} *source = in + (top * {width} + left) * {channels};"]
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
    place = f"out + (y * {columns} + x) * {filters}"
    return lines(*staging, f"LOCAL(tile)({place}, source, constants, rows, columns);")


def each_tile(plan: BlockPlan, body: str) -> list[str]:
    """`body` sees a tile's `y`, `x`, `rows` and `columns`, and its input's `top` and `left`."""
    block, window = plan.schedule.block, plan.operator.window
    rows, columns, _ = plan.operator.output_shape
    tile = lines(
        f"int x = MIN(next_x, width - {block.columns});",
        f"int columns = MIN({plan.tile.x}, width - x);",
        f"int left = x * {window.stride.x} - {window.padding.left};",
        body,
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
    operator, element = plan.operator, plan.operator.dtype.c_type
    _, width, filters = operator.output_shape
    output_place = f"out + f + y * {width * filters} + x * {filters}"
    input_place = f"in + y * {plan.pixel_step.y} + x * {plan.pixel_step.x}"
    if operator.groups > 1:
        output_place += f" + group * {plan.group_filters}"
        input_place += f" + group * {operator.weights.shape[3]}"
    body = f"LOCAL(block)({output_place}, {input_place}, filters);"
    if plan.schedule.outer == "filters":
        body = _each_filter_block(plan, each_pixel_block(plan, body))
    else:
        body = each_pixel_block(plan, _each_filter_block(plan, body))
    parameters = f"{element} *out, const {element} *in, const LOCAL(filters) *first"
    return separate_function("tile", f"{parameters}, int rows, int columns", body)


def each_pixel_block(plan: BlockPlan, body: str) -> str:
    """`body` sees a block's `y` and `x` within a tile of `rows` × `columns`."""
    block = plan.schedule.block
    axes = [("y", "rows", block.rows), ("x", "columns", block.columns)]
    # An axis that takes a single turn needs no loop.
    long = [axis for axis, size in zip(axes, plan.tile, strict=True) if size > axis[2]]
    zeros = (f"const int {axis[0]} = 0;" for axis in axes if axis not in long)
    return _each_block(long, lines(*zeros, body))


def _each_block(axes: list[tuple[str, str, int]], body: str) -> str:
    """Each axis is an index, its limit and its step."""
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
