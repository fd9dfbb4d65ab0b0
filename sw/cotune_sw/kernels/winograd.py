"""Exact int8 3×3 convolutions by Winograd's minimal filtering, F(2×2, 3×3) and F(4×4, 3×3).

A square of outputs takes 16 products a channel instead of 36, or 36 instead of 144. The filter
transform is scaled up to whole numbers, so the sums come out times 4, or times 576. They are kept
modulo 2^32, where the odd part of that factor has an inverse. Only the true sum, times the even
part, must fit in 32 bits, and `check` proves that from the number of channels.

float32 has no such kernel: it would spread a NaN to the whole square.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.block_plan import convolution_rescaling
from cotune_sw.kernels.c_text import (
    braces,
    hidden_sizes,
    kernel_source,
    lines,
    rolled_loop,
    window_title,
)
from cotune_sw.kernels.finish import Finish, check_rescaling
from cotune_sw.kernels.machine import MULTIPLY_LATENCY
from cotune_sw.kernels.packing import block_members, folded_bias, record_type, records
from cotune_sw.kernels.schedule import Winograd
from cotune_sw.kernels.staging import gather_function
from cotune_sw.kernels.straight_line import StraightLine
from cotune_sw.operators import UNIT, Convolution, DType, Pair

MOST_SUMS = 16
MOST_UNROLL = 32
MOST_WEIGHT_BYTES = 2**22  # transformed, they are up to 8 times their own size
_LARGEST_PRODUCT = 2**14
_REGISTERS = 24


@dataclass(frozen=True)
class _Transforms:
    """In one dimension. Transformed inputs and weights fit in 16 bits."""

    weights: tuple[tuple[int, int, int], ...]
    inputs: tuple[str, ...]  # C expressions
    outputs: tuple[str, ...]
    scale: int  # of the sums, in two dimensions
    input_instructions: int  # for one square, with loads, stores and spills
    output_instructions: int


TRANSFORMS = {
    2: _Transforms(
        weights=((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
        inputs=("{0} - {2}", "{1} + {2}", "{2} - {1}", "{1} - {3}"),
        outputs=("{0} + {1} + {2}", "{1} - {2} - {3}"),
        scale=4,
        input_instructions=75,
        output_instructions=110,
    ),
    4: _Transforms(
        weights=((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 12)),
        inputs=(
            "4 * ({0} - {2}) + ({4} - {2})",
            "({4} - 4 * {2}) + ({3} - 4 * {1})",
            "({4} - 4 * {2}) - ({3} - 4 * {1})",
            "({4} - {2}) + 2 * ({3} - {1})",
            "({4} - {2}) - 2 * ({3} - {1})",
            "({5} - {3}) - 4 * ({3} - {1})",
        ),
        outputs=(
            "{0} + ({1} + {2}) + ({3} + {4})",
            "({1} - {2}) + 2 * ({3} - {4})",
            "({1} + {2}) + 4 * ({3} + {4})",
            "({1} - {2}) + 8 * ({3} - {4}) + 2 * {5}",
        ),
        scale=576,
        input_instructions=330,
        output_instructions=440,
    ),
}


@dataclass(frozen=True, eq=False)
class WinogradPlan:
    """A tile is `rows` × `columns` squares. A point is one element of a transformed square."""

    operator: Convolution
    schedule: Winograd

    def check(self) -> None:
        """Raises `Unsupported` if the schedule does not suit the operator's shape."""
        operator, schedule, window = self.operator, self.schedule, self.operator.window
        shape = (operator.dtype, window.kernel, window.stride, window.dilation, operator.groups)
        if shape != (DType.INT8, (3, 3), UNIT, UNIT, 1):
            raise Unsupported(
                "Winograd needs an int8 3×3 window, with stride, dilation and groups 1"
            )
        height, width, filters = operator.output_shape
        most_channels = (2 ** (31 - self._even_bits) - 1) // (9 * _LARGEST_PRODUCT)
        for name, size, limit in (
            ("rows in a tile", self.tile.y, height),
            ("columns in a tile", self.tile.x, width),
            ("filters in a block", schedule.filters, filters),
            ("sums in a block", self._squares * schedule.filters, MOST_SUMS),
            ("unrolled channels", schedule.unroll, MOST_UNROLL),
            ("channels", self._channels, most_channels),
            ("bytes of weights", self.weight_bytes, MOST_WEIGHT_BYTES),
        ):
            if size > limit:
                raise Unsupported(f"there are {size} {name}; the limit is {limit}")
        if self._channels % schedule.unroll:
            raise Unsupported(f"unroll is {schedule.unroll}; it must divide {self._channels}")

    @property
    def tile(self) -> Pair:
        return Pair(
            self.schedule.rows * self.schedule.size, self.schedule.columns * self.schedule.size
        )

    @property
    def weight_bytes(self) -> int:
        return 2 * self._side**2 * self._channels * len(self.operator.weights)

    def fewest_instructions(self) -> int:
        """The loads, multiplications and additions of the products."""
        squares, filters = self._squares, self.schedule.filters
        each_channel = 2 * squares * filters + squares + filters - 1
        return self._tiles * self._filter_blocks * self._side**2 * self._channels * each_channel

    def rough_cycles(self) -> float:
        sums, transforms = self._squares * self.schedule.filters, self._transforms
        loops = self._side**2 * (5 * self._channels / self.schedule.unroll + 2 * sums + 12)
        each_block = loops + sums * transforms.output_instructions
        staging = self._channels * (
            self._squares * transforms.input_instructions + self._patch_pixels
        )
        return self.fewest_instructions() + self._tiles * (
            staging + self._filter_blocks * each_block
        )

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
            self._output_function(),
        ]
        title = f"{window_title(operator)}\n   {self.schedule}"
        source = kernel_source(title, operator.dtype, self._tile_loops(), helpers)
        return Kernel(source, constants.tobytes(), scratch_bytes)

    def _pack(self) -> np.ndarray:
        operator, matrix = self.operator, np.array(self._transforms.weights, np.int16)
        chosen = block_members(operator, self.schedule.filters)
        weights = np.einsum("iy,fyxc->fixc", matrix, operator.weights)
        weights = np.einsum("jx,fixc->fijc", matrix, weights)
        numbers = {"bias": folded_bias(operator), **self._finish.constants()}
        fields = {name: values[chosen].astype(np.int32) for name, values in numbers.items()}
        return records({**fields, "weights": np.moveaxis(weights[chosen], 1, -1)})

    def _scratch(self) -> tuple[str, int]:
        side, squares = self._side, self._squares
        members = [
            ("uint32_t sums", 4, (side**2, self.schedule.filters, squares)),
            # A row of points lies together, so that the transform's stores merge into bursts.
            ("int16_t points", 2, (side, self._channels, squares, side)),
            ("int8_t patch", 1, (self.tile.y + 2, self.tile.x + 2, self._channels)),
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
        side, channels, code = self._side, self._channels, StraightLine("int32_t", _REGISTERS)
        pitch = (self.tile.x + 2) * channels
        places = [[f"in[{y * pitch + x * channels}]" for y in range(side)] for x in range(side)]
        row_step = channels * self._squares * side
        for y, row in enumerate(_first_pass(code, self._transforms.inputs, places)):
            for x, value in enumerate(_transform(code, self._transforms.inputs, row, f"v{y}_")):
                code.emit(f"to[{y * row_step + x}] = {value};", value)
        square = lines(
            self._square_origin(),
            rolled_loop(
                "c",
                channels,
                "const int8_t *in = &scratch->patch[y][x][c]; PIN(in);",
                "int16_t *to = scratch->points[0][c][square]; PIN(to);",
                code.text(),
            ),
        )
        return _function("transform_inputs", "LOCAL(scratch) *scratch", self._each_square(square))

    def _multiply_function(self) -> str:
        side, squares, (filters, unroll) = self._side, self._squares, self._block
        sums = [f"s{square}_{filter}" for filter in range(filters) for square in range(squares)]
        loops = unroll < self._channels
        code = StraightLine("uint32_t", _REGISTERS, sums if loops else ())
        products = list(itertools.product(range(unroll), range(filters), range(squares)))

        def operands(c: int, filter: int, square: int) -> tuple[str, str]:
            x = code.load(f"x{c}_{square}", f"in[{(c * squares + square) * side}]")
            return x, code.load(f"w{c}_{filter}", f"w[{c * filters + filter}]")

        for (c, filter, square), following in itertools.pairwise([*products, products[-1]]):
            (x, w), total = operands(c, filter, square), f"s{square}_{filter}"
            operands(*following)
            name = f"p{c}_{square}_{filter}" if total in code else total
            code.assign(name, f"{x} * {w}", x, w, latency=MULTIPLY_LATENCY)
            if name != total:
                code.assign(total, f"{total} + {name}", total, name)
        turn = lines(code.text(), f"w += {unroll * filters}; PIN(w);")
        if loops:
            turn = lines(
                f"uint32_t {', '.join(f'{name} = 0' for name in sums)};",
                f"const int16_t *end = w + {self._channels * filters}; PIN(end);",
                braces(
                    "do",
                    turn,
                    f"in += {unroll * squares * side}; PIN(in);",
                    tail="while (w != end);",
                ),
            )
        point = lines(
            "const int16_t *in = &scratch->points[y][0][0][x]; PIN(in);",
            turn,
            *(f"to[{index}] = {name};" for index, name in enumerate(sums)),
            f"to += {len(sums)};",
        )
        return _function(
            "multiply",
            "LOCAL(scratch) *scratch, const int16_t *w",
            "uint32_t *to = scratch->sums[0][0];",
            rolled_loop("y", side, rolled_loop("x", side, point)),
        )

    def _output_function(self) -> str:
        side, code = self._side, StraightLine("int32_t", _REGISTERS)
        _, width, filters = self.operator.output_shape
        point_step = self._squares * self.schedule.filters
        places = [[f"in[{(y * side + x) * point_step}]" for y in range(side)] for x in range(side)]
        inverse = pow(self._transforms.scale >> self._even_bits, -1, 2**32)
        rows = _first_pass(code, self._transforms.outputs, places)
        for name in ("bias", *self._finish.constant_names):
            code.load(name, f"filters->{name}[f]")
        for y, row in enumerate(rows):
            for x, total in enumerate(_transform(code, self._transforms.outputs, row, f"s{y}_")):
                if inverse != 1:
                    code.assign(total, f"{total} * {inverse:#x}u", total, latency=MULTIPLY_LATENCY)
                code.assign(
                    total, f"({total} >> {self._even_bits}) + (uint32_t)bias", total, "bias"
                )
                self._finish.write(code, total, f"to[{(y * width + x) * filters}]")
        each_filter = rolled_loop(
            "f",
            self.schedule.filters,
            "const uint32_t *in = &scratch->sums[0][f][square]; PIN(in);",
            f"int8_t *to = out + (y * {width} + x) * {filters} + f; PIN(to);",
            code.text(),
        )
        return _function(
            "transform_sums",
            "int8_t *out, const LOCAL(scratch) *scratch, const LOCAL(filters) *filters",
            self._each_square(lines(self._square_origin(), each_filter)),
        )

    def _each_square(self, body: str) -> str:
        return rolled_loop("square", self._squares, body)

    def _square_origin(self) -> str:
        columns, size = self.schedule.columns, self.schedule.size
        return f"int y = square / {columns} * {size}, x = square % {columns} * {size};"

    @property
    def _transforms(self) -> _Transforms:
        return TRANSFORMS[self.schedule.size]

    @property
    def _finish(self) -> Finish:
        return Finish.of(self.operator, self.schedule.rescaling)

    @property
    def _even_bits(self) -> int:
        scale = self._transforms.scale
        return (scale & -scale).bit_length() - 1

    @property
    def _block(self) -> tuple[int, int]:
        return self.schedule.filters, self.schedule.unroll

    @property
    def _side(self) -> int:
        return self.schedule.size + 2

    @property
    def _squares(self) -> int:
        return self.schedule.rows * self.schedule.columns

    @property
    def _channels(self) -> int:
        return self.operator.input_shape.channels

    @property
    def _patch_pixels(self) -> int:
        return (self.tile.y + 2) * (self.tile.x + 2)

    @property
    def _tiles(self) -> int:
        height, width, _ = self.operator.output_shape
        return math.ceil(height / self.tile.y) * math.ceil(width / self.tile.x)

    @property
    def _filter_blocks(self) -> int:
        return math.ceil(len(self.operator.weights) / self.schedule.filters)


def _function(name: str, parameters: str, *body: str) -> str:
    return lines(
        "static __attribute__((noinline)) void", braces(f"LOCAL({name})({parameters})", *body)
    )


def _first_pass(
    code: StraightLine, expressions: Sequence[str], places: list[list[str]]
) -> list[Sequence[str]]:
    """Loads and transforms each column of a square. Returns the rows."""
    columns = []
    for x, column in enumerate(places):
        values = [code.load(f"x{y}_{x}", place) for y, place in enumerate(column)]
        columns.append(_transform(code, expressions, values, f"t{x}_"))
    return list(zip(*columns, strict=True))


def _transform(
    code: StraightLine, expressions: Sequence[str], values: Sequence[str], prefix: str
) -> list[str]:
    unsigned = [f"(uint32_t){value}" for value in values]  # because sums wrap around
    return [
        code.assign(f"{prefix}{index}", expression.format(*unsigned), *values)
        for index, expression in enumerate(expressions)
    ]
