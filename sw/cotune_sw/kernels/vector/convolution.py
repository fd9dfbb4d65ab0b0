"""Convolutions and dense layers on vectors of filters: direct, or as a GEMM after im2col."""

import itertools
import math

from cotune_sw.c_text import braces
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.plan import Grains, Plan
from cotune_sw.kernels.scalar.block_plan import convolution_rescaling
from cotune_sw.kernels.scalar.finish import Finish, check_rescaling
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector.assembly import Code, Group, allocate, beats, load_cycles
from cotune_sw.kernels.vector.finish import (
    constants_of,
    finish_sums,
    rough_operations,
    spare_groups,
)
from cotune_sw.kernels.vector.products import Axis, Products
from cotune_sw.kernels.vector.tiles import Tiles, panel_constants
from cotune_sw.operators import Convolution


class ConvolutionPlan(Plan[Convolution, Vectored]):
    """A panel holds its filters' constants, and then a vector of weights for each term."""

    def __init__(self, operator: Convolution, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        check_rescaling(schedule.rescaling, convolution_rescaling(operator))
        if schedule.staging == "im2col" and operator.groups > 1:
            raise Unsupported("a grouped convolution is no single GEMM")
        self._tiles = tiles = Tiles(operator, schedule, operator.groups)
        self._finish = Finish.of(operator, schedule.rescaling)
        self._pixels = list(itertools.product(range(schedule.rows), range(schedule.columns)))
        spare = spare_groups(operator.dtype, schedule.rescaling)
        self._sums, self._spare = allocate(schedule, len(self._pixels), spare)

        axes = self._axes()
        self._terms = operator.weights[0].size // schedule.passes
        if schedule.passes > 1:
            if len(axes) > 1 or axes[0].turns % schedule.passes:
                raise Unsupported(f"its sums do not split into {schedule.passes} equal passes")
            axes = [Axis(self._terms, axes[0].step)]
        offsets = [y * tiles.steps.y + x * tiles.steps.x for y, x in self._pixels]
        self._products = Products(schedule, operator.dtype, offsets, axes, schedule.length)

    def _axes(self) -> list[Axis]:
        """Those of a sum, with neighbours merged where the input is contiguous."""
        (_, rows, columns, channels), tiles = self.operator.weights.shape, self._tiles
        if self.schedule.staging == "im2col":
            return [Axis(rows * columns * channels, 1)]
        dilation = self.operator.window.dilation
        axes = [Axis(channels, 1)]
        for axis in (Axis(columns, dilation.x * tiles.pixel), Axis(rows, dilation.y * tiles.pitch)):
            if axes[0].turns == 1:
                axes[0] = axis
            elif axis.step == axes[0].turns * axes[0].step:
                axes[0] = Axis(axis.turns * axes[0].turns, axes[0].step)
            elif axis.turns > 1:
                axes.insert(0, axis)
        return axes

    def kernel(self) -> Kernel:
        operator, rescaling = self.operator, constants_of(self._finish)
        words = panel_constants(operator, rescaling)
        weights = operator.weights.reshape(len(operator.weights), -1)
        panels = [
            words[:, channels].tobytes() + weights[channels].T.tobytes()
            for channels in self._tiles.panel_channels()
        ]
        first_input = f"group * {operator.weights.shape[3]}"
        block = self._block(["bias", *rescaling])
        return self._tiles.kernel(block, panels, first_input, self.schedule.passes)

    def _block(self, names: list[str]) -> str:
        schedule, dtype, sums = self.schedule, self.operator.dtype, self._sums
        _, width, filters = self.operator.output_shape
        code, start, resume, pause, end = (Code(schedule, dtype) for _ in range(5))

        def constant(name: str, group: Group, code: Code = end) -> Group:
            code.load(group, f"panel + {4 * schedule.length * names.index(name)}")
            return group

        constant("bias", self._spare[0], start)
        for index, total in enumerate(sums):
            start.move(total, self._spare[0])
            resume.load(total, f"partial + {index * schedule.length}")
            pause.store(total, f"partial + {index * schedule.length}")
        finish_sums(end, self._finish, sums, self._spare, constant)
        end.store_elements(sums, [f"out + {(y * width + x) * filters}" for y, x in self._pixels])

        code.set_length(schedule.length)
        skipped = 4 * schedule.length * len(names)
        code.add(f"const {dtype.c_type} *weights = (const void *)(panel + {skipped});")
        products = self._products.code(sums, self._spare)
        if schedule.passes == 1:
            code.add(str(start), products, str(end))
        else:
            code.add(
                f"in += pass * {self._terms * self._products.axes[0].step};",
                f"weights += pass * {self._terms * schedule.length};",
                braces("if (pass)", str(resume)),
                braces("else", str(start)),
                products,
                braces(f"if (pass < {schedule.passes - 1})", str(pause)),
                braces("else", str(end)),
            )
        return str(code)

    def rough_cycles(self) -> float:
        schedule, dtype = self.schedule, self.operator.dtype
        each = max(beats(schedule, schedule.length), 5 / len(self._sums))
        ends = (1 + rough_operations(self._finish)) * each + load_cycles(dtype, schedule.length) + 4
        ends += (schedule.passes - 1) * (schedule.length + 10)
        block = schedule.passes * self._products.rough_cycles() + len(self._sums) * ends
        panel_bytes = math.prod((schedule.passes, self._terms, schedule.length, dtype.size_bytes))
        return self._tiles.rough_cycles(block, panel_bytes, schedule.passes)

    def grains(self) -> Grains:
        return self._tiles.grains(slices_channels=self.operator.groups == 1)
