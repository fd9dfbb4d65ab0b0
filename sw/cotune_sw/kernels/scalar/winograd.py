"""3×3 convolutions by Winograd's minimal filtering: F(2×2, 3×3), and in int8 F(4×4, 3×3).

A square of outputs takes 16 products a channel instead of 36, or 36 instead of 144.

int8 is exact. The filter transform is scaled up to whole numbers, so the sums come out times 4, or
times 576. They are kept modulo 2^32, where the odd part of that factor has an inverse. Only the
true sum, times the even part, must fit in 32 bits, and `check` proves that from the channels.

In float32 the transforms would turn an infinity into NaN, so a square that is not finite is
computed again from the definition.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from cotune_sw.c_text import (
    braces,
    clamp_code,
    hidden_sizes,
    kernel_source,
    lines,
    rolled_loop,
    separate_function,
)
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.machine import (
    FLOAT_LATENCY,
    MISS_CYCLES_PER_BYTE,
    MULTIPLY_LATENCY,
    STREAM_CYCLES_PER_BYTE,
)
from cotune_sw.kernels.plan import (
    Grains,
    Plan,
    filter_grain,
    tile_grain,
)
from cotune_sw.kernels.scalar.block_plan import convolution_rescaling
from cotune_sw.kernels.scalar.estimate import lost_share
from cotune_sw.kernels.scalar.finish import Finish, check_rescaling
from cotune_sw.kernels.scalar.packing import block_members, folded_bias, record_type, records
from cotune_sw.kernels.scalar.staging import gather_function
from cotune_sw.kernels.scalar.straight_line import StraightLine
from cotune_sw.kernels.scalar.winograd_transforms import (
    TRANSFORMS,
    Transforms,
    transform,
    transform_columns,
)
from cotune_sw.kernels.schedule import Winograd
from cotune_sw.operators import UNIT, Convolution, DType, Pair

MOST_SUMS = 16
MOST_UNROLL = 32
MOST_WEIGHT_BYTES = 2**22  # transformed, they are up to 8 times their own size
_LARGEST_PRODUCT = 2**14
_REGISTERS = 24


class _Types(NamedTuple):
    """The C types of a transformed value and of a sum."""

    point: str
    point_bytes: int
    sum: str


_TYPES = {DType.INT8: _Types("int16_t", 2, "uint32_t"), DType.FLOAT32: _Types("float", 4, "float")}


class WinogradPlan(Plan[Convolution, Winograd]):
    """A tile is `rows` × `columns` squares. A point is one element of a transformed square."""

    def __init__(self, operator: Convolution, schedule: Winograd) -> None:
        super().__init__(operator, schedule)
        (height, width, filters), dtype = operator.output_shape, operator.dtype
        self.tile = Pair(schedule.rows * schedule.size, schedule.columns * schedule.size)
        self._side, self._squares = schedule.size + 2, schedule.rows * schedule.columns
        self._channels = operator.input_shape.channels
        self._tiles = math.ceil(height / self.tile.y) * math.ceil(width / self.tile.x)
        self._filter_blocks = math.ceil(filters / schedule.filters)
        self._is_float, self._element, self._types = dtype.is_floating, dtype.c_type, _TYPES[dtype]
        self._finish = Finish.of(operator, schedule.rescaling)

    def check(self) -> None:
        """Raises `Unsupported` if the schedule does not suit the operator's shape."""
        operator, schedule, window = self.operator, self.schedule, self.operator.window
        is_plain = window.stride == window.dilation == UNIT and operator.groups == 1
        if window.kernel != (3, 3) or not is_plain:
            raise Unsupported("Winograd needs a 3×3 window, with stride, dilation and groups 1")
        if (operator.dtype, schedule.size) not in TRANSFORMS:
            raise Unsupported(
                "Winograd needs squares of 2×2 in float32: larger ones lose precision"
            )
        height, width, filters = operator.output_shape
        most_channels = (2 ** (31 - self._even_bits) - 1) // (9 * _LARGEST_PRODUCT)
        for name, size, limit in (
            ("rows in a tile", self.tile.y, height),
            ("columns in a tile", self.tile.x, width),
            ("filters in a block", schedule.filters, filters),
            ("sums in a block", self._squares * schedule.filters, MOST_SUMS),
            ("unrolled channels", schedule.unroll, MOST_UNROLL),
            ("channels", self._channels, math.inf if self._is_float else most_channels),
            ("bytes of weights", self.weight_bytes, MOST_WEIGHT_BYTES),
        ):
            if size > limit:
                raise Unsupported(f"there are {size} {name}; the limit is {limit}")
        if self._channels % schedule.unroll:
            raise Unsupported(f"unroll is {schedule.unroll}; it must divide {self._channels}")

    @property
    def weight_bytes(self) -> int:
        points = self._side**2 * self._channels * len(self.operator.weights)
        return points * self._types.point_bytes

    def fewest_cycles(self) -> int:
        """The loads, multiplications and additions of the products."""
        squares, filters = self._squares, self.schedule.filters
        each_channel = (2 - self._is_float) * squares * filters + squares + filters - 1
        return self._tiles * self._filter_blocks * self._side**2 * self._channels * each_channel

    def rough_cycles(self) -> float:
        sums, transforms = self._squares * self.schedule.filters, self._transforms
        loops = self._side**2 * (5 * self._channels / self.schedule.unroll + 2 * sums + 12)
        each_block = loops + sums * transforms.output_instructions
        patch_pixels = (self.tile.y + 2) * (self.tile.x + 2)
        staging = self._channels * (self._squares * transforms.input_instructions + patch_pixels)
        each_tile = staging + self._filter_blocks * each_block
        if self._is_float:
            # Its values are twice as large and are used up twice as fast, so misses tell.
            lost = lost_share(self.scratch_bytes + self.weight_bytes / self._filter_blocks)
            each_tile += lost * self.scratch_bytes * self._filter_blocks * MISS_CYCLES_PER_BYTE
            each_tile += self.weight_bytes * STREAM_CYCLES_PER_BYTE
        return self.fewest_cycles() + self._tiles * each_tile

    @property
    def scratch_bytes(self) -> int:
        return self._scratch()[1]

    def grains(self) -> Grains:
        pixels = (tile_grain(self.operator.window, axis, self.tile[axis]) for axis in (0, 1))
        return *pixels, filter_grain(self.operator, self.schedule.filters)

    def kernel(self) -> Kernel:
        self.check()
        operator = self.operator
        check_rescaling(self.schedule.rescaling, convolution_rescaling(operator))
        constants = self._pack()
        scratch_type, scratch_bytes = self._scratch()
        helpers = [
            record_type(constants.dtype),
            scratch_type,
            self._finish.helper,
            gather_function(operator, (self.tile.x + 2) * self._channels, im2col=False),
            self._input_function(),
            self._multiply_function(),
            self._definition_function() if self._is_float else "",
            self._output_function(),
        ]
        title = f"{operator.title}\n   {self.schedule}"
        source = kernel_source(title, operator.dtype, self._tile_loops(), helpers)
        return Kernel(source, constants.tobytes(), scratch_bytes, mixes_taps=self._is_float)

    def _pack(self) -> np.ndarray:
        operator = self.operator
        wide = np.float64 if self._is_float else np.int16
        matrix: np.ndarray = np.array(self._transforms.weights, wide)
        chosen = block_members(len(operator.weights), operator.groups, self.schedule.filters)
        weights = np.einsum("iy,fyxc->fixc", matrix, operator.weights)
        weights = np.moveaxis(np.einsum("jx,fixc->fijc", matrix, weights)[chosen], 1, -1)
        if self._is_float:
            own = {"bias": operator.bias[chosen], "plain": operator.weights[chosen]}
            return records({**own, "weights": weights.astype(np.float32)})
        numbers = {"bias": folded_bias(operator), **self._finish.constants()}
        fields = {name: values[chosen].astype(np.int32) for name, values in numbers.items()}
        return records({**fields, "weights": weights})

    def _scratch(self) -> tuple[str, int]:
        side, squares, types, dtype = self._side, self._squares, self._types, self.operator.dtype
        patch = (self.tile.y + 2, self.tile.x + 2, self._channels)
        members = [
            (f"{types.sum} sums", 4, (side**2, self.schedule.filters, squares)),
            # A row of points lies together, so that the transform's stores merge into bursts.
            (f"{types.point} points", types.point_bytes, (side, self._channels, squares, side)),
            (f"{dtype.c_type} patch", dtype.size_bytes, patch),
        ]
        declarations = (name + "".join(f"[{n}]" for n in shape) + ";" for name, _, shape in members)
        text = braces("typedef struct", *declarations, tail="LOCAL(scratch);")
        return text, sum(size * math.prod(shape) for _, size, shape in members)

    def _tile_loops(self) -> list[str]:
        height, width, filters = self.operator.output_shape
        padding, block = self.operator.window.padding, self.schedule.filters
        each_block = lines(
            f"int f = MIN(next_f, count - {block});",
            "LOCAL(multiply)(scratch, filters->weights);",
            f"LOCAL(transform_sums)(out + (y * {width} + x) * {filters} + f, scratch, filters++);",
        )
        tile = lines(
            f"int y = MIN(next_y, height - {self.tile.y}), x = MIN(next_x, width - {self.tile.x});",
            "LOCAL(gather)((void *)((LOCAL(scratch) *)scratch)->patch, input0,",
            f"              y - {padding.top}, x - {padding.left}, {self.tile.y}, {self.tile.x});",
            "LOCAL(transform_inputs)(scratch);",
            "const LOCAL(filters) *filters = constants;",
            rolled_loop("next_f", "count", each_block, step=block),
        )
        band = rolled_loop("next_x", "width", tile, step=self.tile.x)
        return [
            hidden_sizes(height=height, width=width, count=filters),
            rolled_loop("next_y", "height", band, step=self.tile.y),
        ]

    def _input_function(self) -> str:
        side, channels = self._side, self._channels
        code = StraightLine(self.operator.dtype.accumulator.c_type, _REGISTERS)
        pitch = (self.tile.x + 2) * channels
        places = [[f"in[{y * pitch + x * channels}]" for y in range(side)] for x in range(side)]
        row_step = channels * self._squares * side
        for y, row in enumerate(transform_columns(code, self._transforms.inputs, places)):
            for x, value in enumerate(transform(code, self._transforms.inputs, row, f"v{y}_")):
                code.emit(f"to[{y * row_step + x}] = {value};", value)
        square = lines(
            self._square_origin(),
            rolled_loop(
                "c",
                channels,
                f"const {self._element} *in = &scratch->patch[y][x][c]; PIN(in);",
                f"{self._types.point} *to = scratch->points[0][c][square]; PIN(to);",
                code.text(),
            ),
        )
        return separate_function(
            "transform_inputs",
            "LOCAL(scratch) *scratch",
            rolled_loop("square", self._squares, square),
        )

    def _multiply_function(self) -> str:
        side, squares = self._side, self._squares
        filters, unroll = self.schedule.filters, self.schedule.unroll
        sums = [f"s{square}_{filter}" for filter in range(filters) for square in range(squares)]
        loops = unroll < self._channels
        code = StraightLine(self._types.sum, _REGISTERS, sums if loops else ())
        latency = FLOAT_LATENCY if self._is_float else MULTIPLY_LATENCY
        products = list(itertools.product(range(unroll), range(filters), range(squares)))

        def operands(c: int, filter: int, square: int) -> tuple[str, str]:
            x = code.load(f"x{c}_{square}", f"in[{(c * squares + square) * side}]")
            return x, code.load(f"w{c}_{filter}", f"w[{c * filters + filter}]")

        for (c, filter, square), following in itertools.pairwise([*products, products[-1]]):
            (x, w), total = operands(c, filter, square), f"s{square}_{filter}"
            operands(*following)
            if total not in code:
                code.assign(total, f"{x} * {w}", x, w, latency=latency)
            elif self._is_float:
                text = f"ACCUMULATE({total}, {x}, {w});"
                code.emit(text, total, x, w, changes=total, latency=latency)
            else:
                name = code.assign(f"p{c}_{square}_{filter}", f"{x} * {w}", x, w, latency=latency)
                code.assign(total, f"{total} + {name}", total, name)
        turn = lines(code.text(), f"w += {unroll * filters}; PIN(w);")
        if loops:
            turn = lines(
                f"{self._types.sum} {', '.join(f'{name} = 0' for name in sums)};",
                f"const {self._types.point} *end = w + {self._channels * filters}; PIN(end);",
                braces(
                    "do",
                    turn,
                    f"in += {unroll * squares * side}; PIN(in);",
                    tail="while (w != end);",
                ),
            )
        point = lines(
            f"const {self._types.point} *in = &scratch->points[y][0][0][x]; PIN(in);",
            turn,
            *(f"to[{index}] = {name};" for index, name in enumerate(sums)),
            f"to += {len(sums)};",
        )
        return separate_function(
            "multiply",
            f"LOCAL(scratch) *scratch, const {self._types.point} *w",
            f"{self._types.sum} *to = scratch->sums[0][0];",
            rolled_loop("y", side, rolled_loop("x", side, point)),
        )

    def _output_function(self) -> str:
        side, code = self._side, StraightLine(self.operator.dtype.accumulator.c_type, _REGISTERS)
        _, width, filters = self.operator.output_shape
        point_step = self._squares * self.schedule.filters
        places = [[f"in[{(y * side + x) * point_step}]" for y in range(side)] for x in range(side)]
        rows = transform_columns(code, self._transforms.outputs, places)
        for name in ("bias", *self._finish.constant_names):
            code.load(name, f"filters->{name}[f]")
        for y, row in enumerate(rows):
            for x, total in enumerate(transform(code, self._transforms.outputs, row, f"s{y}_")):
                self._add_bias(code, total)
                self._finish.write(code, total, f"to[{(y * width + x) * filters}]")
        each_filter = rolled_loop(
            "f",
            self.schedule.filters,
            f"const {self._types.sum} *in = &scratch->sums[0][f][square]; PIN(in);",
            f"{self._element} *to = out + (y * {width} + x) * {filters} + f; PIN(to);",
            code.text(),
            "if (RARELY(!__builtin_isfinite(all))) "
            "LOCAL(by_definition)(to, scratch, filters, y, x, f);"
            if self._is_float
            else "",
        )
        return separate_function(
            "transform_sums",
            f"{self._element} *out, const LOCAL(scratch) *scratch, const LOCAL(filters) *filters",
            rolled_loop("square", self._squares, lines(self._square_origin(), each_filter)),
        )

    def _add_bias(self, code: StraightLine, total: str) -> None:
        """In float32, `all` gathers the square's sums, and is finite only if each is."""
        if self._is_float:
            code.assign(total, f"{total} + bias", total, "bias", latency=FLOAT_LATENCY)
            terms = ("all", total) if "all" in code else (total,)
            code.assign("all", " + ".join(terms), *terms, latency=FLOAT_LATENCY)
            return
        if (inverse := pow(self._transforms.scale >> self._even_bits, -1, 2**32)) != 1:
            code.assign(total, f"{total} * {inverse:#x}u", total, latency=MULTIPLY_LATENCY)
        code.assign(total, f"({total} >> {self._even_bits}) + (uint32_t)bias", total, "bias")

    def _definition_function(self) -> str:
        (_, width, filters), channels = self.operator.output_shape, self._channels
        product = (
            "scratch->patch[y + i / 2 + tap / 3][x + i % 2 + tap % 3][c]"
            f" * filters->plain[(f * 9 + tap) * {channels} + c]"
        )
        output = lines(
            "float sum = filters->bias[f];",
            rolled_loop("tap", 9, rolled_loop("c", channels, f"sum += {product};")),
            clamp_code("sum", self.operator.clamp, DType.FLOAT32),
            f"to[(i / 2 * {width} + i % 2) * {filters}] = sum;",
        )
        return separate_function(
            "by_definition",
            "float *to, const LOCAL(scratch) *scratch, const LOCAL(filters) *filters, "
            "int y, int x, int f",
            rolled_loop("i", 4, output),
        )

    def _square_origin(self) -> str:
        columns, size = self.schedule.columns, self.schedule.size
        return f"int y = square / {columns} * {size}, x = square % {columns} * {size};"

    @property
    def _transforms(self) -> Transforms:
        return TRANSFORMS[self.operator.dtype, self.schedule.size]

    @property
    def _even_bits(self) -> int:
        scale = self._transforms.scale
        return (scale & -scale).bit_length() - 1
