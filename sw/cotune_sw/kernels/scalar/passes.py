"""Convolutions blocked in M, N and K: a tile's sums wait in memory between passes over channels.

Each pass packs a few input channels of the tile, so the packed input, the sums and the weights in
use fit the cache however many channels the layer has.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from cotune_sw.c_text import (
    braces,
    hidden_sizes,
    kernel_source,
    lines,
    rolled_loop,
    separate_function,
)
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.plan import (
    Grain,
    Grains,
    Plan,
)
from cotune_sw.kernels.scalar import estimate
from cotune_sw.kernels.scalar.block import BlockWriter, pack_filters
from cotune_sw.kernels.scalar.block_plan import BlockPlan, convolution_rescaling, pixel_grains
from cotune_sw.kernels.scalar.convolution import each_pixel_block, each_tile
from cotune_sw.kernels.scalar.finish import check_rescaling
from cotune_sw.kernels.scalar.packing import record_type
from cotune_sw.kernels.scalar.staging import gather_function
from cotune_sw.kernels.schedule import Passes, Tiled
from cotune_sw.operators import Convolution

_SUM_BYTES = 4


class PassPlan(Plan[Convolution, Tiled]):
    """`operator` is as `as_column` gives it, and `schedule` has `passes`."""

    def check(self) -> None:
        """Raises `Unsupported` if the schedule does not suit the operator's shape."""
        channels, sizes = self.operator.input_shape.channels, self._sizes
        if self.operator.groups > 1 or self.schedule.staging == "in_place":
            raise Unsupported("passes need one group, and staging by copy or im2col")
        if channels % sizes.channels:
            raise Unsupported(f"a pass has {sizes.channels} channels; they must divide {channels}")
        if sizes.filters % self.schedule.block.filters:
            raise Unsupported(f"a pass's {sizes.filters} filters are not whole blocks")
        self.one_pass.check()
        if not self.one_pass.loops:
            raise Unsupported("a pass must take more than one turn of the innermost loop")

    @cached_property
    def one_pass(self) -> BlockPlan:
        """The layer with only the first pass's channels."""
        operator, channels = self.operator, self._sizes.channels
        shape = operator.input_shape._replace(channels=channels)
        part = replace(operator, input_shape=shape, weights=operator.weights[..., :channels])
        return BlockPlan(part, self.schedule)

    def fewest_cycles(self) -> int:
        return self._passes * estimate.fewest_instructions(self.one_pass)

    def rough_cycles(self) -> float:
        packings = math.ceil(len(self.operator.weights) / self._sizes.filters)
        sums_bytes = _SUM_BYTES * self._sums
        return estimate.cycles_in_passes(self.one_pass, self._passes, packings, sums_bytes)

    def grains(self) -> Grains:
        filters = self._sizes.filters
        return *pixel_grains(self.operator, self.schedule), Grain(filters, filters)

    def kernel(self) -> Kernel:
        self.check()
        operator, plan = self.operator, self.one_pass
        check_rescaling(self.schedule.rescaling, convolution_rescaling(operator))
        records = pack_filters(plan, self._weights_by_pass())
        writer, dtype = BlockWriter(plan), operator.dtype
        helpers = [
            record_type(records.dtype),
            braces(
                "typedef struct",
                f"{dtype.accumulator.c_type} sums[{self._sums}];",
                f"{dtype.c_type} packed[{plan.scratch_elements}];",
                tail="LOCAL(scratch);",
            ),
            plan.finish.helper,
            writer.pass_functions(),
            gather_function(
                plan.operator,
                plan.pitch,
                im2col=self.schedule.staging == "im2col",
                source_channels=operator.input_shape.channels,
            ),
            *self._tile_functions(records["weights"].shape[1] // self._passes),
        ]
        title = f"{operator.title}\n   {self.schedule}"
        source = kernel_source(title, dtype, each_tile(plan, self._tile()), helpers)
        scratch_bytes = _SUM_BYTES * self._sums + plan.scratch_elements * dtype.size_bytes
        return Kernel(source, records.tobytes(), scratch_bytes)

    def _weights_by_pass(self) -> Convolution:
        """The operator with each pass's kernel rows after those of the pass before."""
        filters, rows, columns, _ = self.operator.weights.shape
        split = self.operator.weights.reshape(filters, rows, columns, self._passes, -1)
        weights = np.moveaxis(split, 3, 1).reshape(filters, self._passes * rows, columns, -1)
        return replace(self.operator, weights=weights)

    def _tile(self) -> str:
        _, width, filters = self.operator.output_shape
        blocks = "(const LOCAL(filters) *)constants, first, last, rows, columns"
        one_pass = lines(
            "LOCAL(gather)((void *)((LOCAL(scratch) *)scratch)->packed,",
            f"              (const void *)(in + pass * {self._sizes.channels}),",
            "              top, left, rows, columns);",
            f"LOCAL(add_pass)(pass, scratch, {blocks});",
        )
        step = self._sizes.filters // self.schedule.block.filters
        some_filters = lines(
            f"int last = MIN(first + {step}, blocks);",
            f"LOCAL(start_sums)(scratch, {blocks});",
            rolled_loop("pass", self._passes, one_pass),
            f"LOCAL(finish_sums)(out + (y * {width} + x) * {filters}, scratch, {blocks});",
        )
        return lines(
            hidden_sizes(blocks=self.one_pass.filter_blocks),
            rolled_loop("first", "blocks", some_filters, step=step),
        )

    def _tile_functions(self, pass_weights: int) -> list[str]:
        """All three visit the blocks in one order, which is that of their sums."""
        plan, block, dtype = self.one_pass, self.schedule.block, self.operator.dtype
        _, width, filters = self.operator.output_shape
        pixels = block.rows * block.columns

        def function(name: str, parameter: str, body: str) -> str:
            each_block = each_pixel_block(plan, lines(body, f"sums += {pixels * block.filters};"))
            return separate_function(
                name,
                f"{parameter}LOCAL(scratch) *scratch, const LOCAL(filters) *all, "
                "int first, int last, int rows, int columns",
                f"{dtype.accumulator.c_type} *sums = scratch->sums;",
                rolled_loop(
                    "block",
                    "last",
                    "const LOCAL(filters) *filters = all + block;",
                    each_block,
                    start="first",
                ),
            )

        source = f"scratch->packed + y * {plan.pixel_step.y} + x * {plan.pixel_step.x}"
        weights = f"filters->weights + pass * {pass_weights}"
        place = f"(y * {width} + x) * {filters}"
        first_filter = f"MIN(block * {block.filters}, {filters - block.filters})"
        biases = (
            f"sums[{it}] = filters->bias[{it // pixels}];" for it in range(pixels * block.filters)
        )
        return [
            function("start_sums", "", lines(*biases)),
            function("add_pass", "int pass, ", f"LOCAL(block)(sums, {source}, {weights});"),
            function(
                "finish_sums",
                f"{dtype.c_type} *out, ",
                f"LOCAL(finish)(out + {place} + {first_filter}, sums, filters);",
            ),
        ]

    @property
    def _sizes(self) -> Passes:
        assert self.schedule.passes
        return self.schedule.passes

    @property
    def _passes(self) -> int:
        return self.operator.input_shape.channels // self._sizes.channels

    @property
    def _sums(self) -> int:
        return self.schedule.tile_rows * self.schedule.tile_columns * self._sizes.filters
