"""Depthwise convolutions and pools, on vectors of channels.

A vector may span several pixels of a row, if it holds all of their channels. A block is a column
of such vectors, so that a loaded row of inputs serves every output whose window holds it.
"""

import math

import numpy as np

from cotune_sw.c_text import lines, literal, rolled_loop
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.plan import Grains, Plan
from cotune_sw.kernels.scalar.block_plan import convolution_rescaling
from cotune_sw.kernels.scalar.finish import Finish, check_rescaling
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector import finish
from cotune_sw.kernels.vector.assembly import (
    Code,
    Group,
    allocate,
    beats,
    check_length,
    load_cycles,
)
from cotune_sw.kernels.vector.tiles import Tiles, panel_constants
from cotune_sw.operators import NO_PADDING, Convolution, DType, Pool

_MOST_TAPS = 256  # in a turn of the loop
_MOST_AVERAGED = 4000  # up to here, a product with the reciprocal gives the exact quotient
_NEGATIVE_INFINITY = -(1 << 23)  # its bits


class WindowPlan(Plan[Convolution | Pool, Vectored]):
    def __init__(self, operator: Convolution | Pool, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        self._elements = schedule.columns * schedule.length
        self._check()
        self._tiles = Tiles(operator, schedule)
        window = operator.window
        # For each row of the input, the sums that it goes into, and by which tap.
        self._uses: dict[int, list[tuple[int, int]]] = {}
        for row, tap in np.ndindex(schedule.rows, window.kernel.y):
            self._uses.setdefault(row * window.stride.y + tap * window.dilation.y, []).append(
                (row, tap)
            )
        self._finds_nan = operator.type == "maxpool" and operator.dtype.is_floating
        # Weights or, in a float32 maximum, the largest magnitudes.
        held = (
            window.kernel.y
            if isinstance(operator, Convolution)
            else schedule.rows * self._finds_nan
        )
        spare = finish.spare_groups(operator.dtype, schedule.rescaling if held else "short")
        self._sums, self._held, self._spare = allocate(schedule, schedule.rows, held, spare)

    def _check(self) -> None:
        operator, schedule, window = self.operator, self.schedule, self.operator.window
        check_length(schedule, self._elements)
        is_contiguous = window.stride.x == 1 and schedule.length == operator.input_shape.channels
        if schedule.columns > 1 and not is_contiguous:
            raise Unsupported("a vector spans pixels only if they lie back to back")
        if schedule.staging == "im2col" or schedule.rows * window.kernel.y > _MOST_TAPS:
            raise Unsupported("a window's rows are unrolled and read directly")
        if isinstance(operator, Convolution):
            check_rescaling(schedule.rescaling, convolution_rescaling(operator))
        elif operator.type == "avgpool" and (
            window.padding != NO_PADDING or not 2 <= math.prod(window.kernel) <= _MOST_AVERAGED
        ):
            raise Unsupported(f"a mean must be of 2 to {_MOST_AVERAGED} values, with no padding")

    def kernel(self) -> Kernel:
        operator, schedule = self.operator, self.schedule
        code = Code(schedule, operator.dtype)
        code.set_length(self._elements)
        if isinstance(operator, Convolution):
            panels = self._convolve(code, operator)
        else:
            self._pool(code, operator)
            panels = [b""]
        _, width, channels = operator.output_shape
        code.store_elements(
            self._sums, [f"out + {y * width * channels}" for y in range(schedule.rows)]
        )
        return self._tiles.kernel(str(code), panels, "channel")

    def _each_column(self, turn: Code, name: str) -> str:
        """A loop over the window's columns that goes on from `turn`. No name means products."""
        rows, window = sorted(self._uses), self.operator.window

        def use(index: int, values: Group) -> None:
            uses = self._uses[rows[index]]
            for row, tap in uses:
                if name:
                    turn.apply(name, self._sums[row], self._sums[row], values)
                else:
                    turn.accumulate(self._sums[row], values, self._held[tap])
            if self._finds_nan:
                turn.apply("vand", values, values, finish.MAGNITUDE)
                turn.each("vmax", [self._held[row] for row, _ in uses], values)

        turn.fetch_each([f"in + {row * self._tiles.pitch}" for row in rows], self._spare, use)
        advance = f"in += {window.dilation.x * self._tiles.pixel}; PIN(in);"
        return rolled_loop("tap", window.kernel.x, lines(str(turn), advance))

    def _convolve(self, code: Code, operator: Convolution) -> list[bytes]:
        """Returns the panels: constants, then weights by column and row, all as words."""
        ending, elements = Finish.of(operator, self.schedule.rescaling), self._elements
        rescaling = finish.constants_of(ending)
        names = ["bias", *rescaling]

        def constant(name: str, group: Group) -> Group:
            code.load(group, f"panel + {4 * elements * names.index(name)}")
            return group

        bias = constant("bias", self._spare[0])
        for total in self._sums:
            code.move(total, bias)
        turn, element = Code(self.schedule, operator.dtype), operator.dtype.c_type
        code.add(f"const {element} *weights = (const void *)(panel + {4 * elements * len(names)});")
        for tap, weights in enumerate(self._held):
            address, narrow = f"weights + {tap * elements}", self._spare[tap % 2]
            if turn.widens:
                turn.load(narrow, address, 8)
                turn.widen(weights, narrow)
            else:
                turn.load(weights, address)
        turn.add(f"weights += {len(self._held) * elements};")
        code.add(self._each_column(turn, ""))
        finish.finish_sums(code, ending, self._sums, self._spare, constant)

        words, taps = panel_constants(operator, rescaling), operator.weights[..., 0].T
        spread = np.tile(self._tiles.panel_channels(), self.schedule.columns)
        return [words[:, channels].tobytes() + taps[..., channels].tobytes() for channels in spread]

    def _pool(self, code: Code, operator: Pool) -> None:
        is_float, is_mean = operator.dtype.is_floating, operator.type == "avgpool"
        lowest = _NEGATIVE_INFINITY if is_float else -128
        for total in self._sums:
            code.move(total, 0 if is_mean else lowest)
        for magnitude in self._held:
            code.move(magnitude, 0)
        name = f"v{'f' * is_float}{'add' if is_mean else 'max'}"
        code.add(self._each_column(Code(self.schedule, operator.dtype), name))
        count = math.prod(operator.window.kernel)
        if self._finds_nan:
            for total, magnitude in zip(self._sums, self._held, strict=True):
                finish.clamp_numbers(code, operator.clamp, total, magnitude)
        elif is_float:
            code.each("vfmul", self._sums, literal(1 / count, operator.dtype))
            finish.clamp_floats(code, operator.clamp, self._sums, self._spare)
        else:
            for total in self._sums if is_mean else ():
                _divide(code, total, count, self._spare[0])
            limits = zip(("vmax", "vmin"), operator.clamp, DType.INT8.range, strict=True)
            for name, bound, limit in limits:
                code.each(name, self._sums if bound != limit else (), int(bound))

    def rough_cycles(self) -> float:
        operator, schedule, window = self.operator, self.schedule, self.operator.window
        each, widens = beats(schedule, self._elements), operator.dtype.size_bytes == 1
        is_weighted = isinstance(operator, Convolution)
        loads = len(self._uses) + window.kernel.y * is_weighted
        taps = schedule.rows * window.kernel.y * (1 + self._finds_nan)
        lanes = max((loads * (1 + widens / 4) + taps) * each, 6 * window.kernel.y) + 12
        core = loads * (load_cycles(operator.dtype, self._elements) + widens) + taps + 4
        operations = 5
        if isinstance(operator, Convolution):
            operations = finish.rough_operations(Finish.of(operator, schedule.rescaling))
        ends = (1 + operations) * max(each * schedule.rows, 5) + self._elements * (
            1 + 3 * widens
        ) / 2
        ends += schedule.rows * (load_cycles(operator.dtype, self._elements) + 4)
        panel_bytes = (
            is_weighted
            * self._elements
            * (math.prod(window.kernel) * operator.dtype.size_bytes + 16)
        )
        return self._tiles.rough_cycles(window.kernel.x * max(lanes, core) + ends, panel_bytes)

    def grains(self) -> Grains:
        return self._tiles.grains(slices_channels=False)


def _divide(code: Code, total: Group, count: int, sign: Group) -> None:
    """Rounds halves away from zero."""
    code.apply("vsra", sign, total, 31)
    code.apply("vxor", total, total, sign)
    code.apply("vsub", total, total, sign)
    code.apply("vadd", total, total, count // 2)
    code.apply("vadd", total, total, total)
    code.apply("vmulh", total, total, -(-(1 << 31) // count))
    code.apply("vxor", total, total, sign)
    code.apply("vsub", total, total, sign)
