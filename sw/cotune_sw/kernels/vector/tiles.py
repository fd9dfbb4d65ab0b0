"""The loops of a windowed layer: over tiles of pixels, panels of channels, and blocks."""

import math
from collections.abc import Sequence

import numpy as np

from cotune_hw.core.vector.transfer import ACCESS_BYTES
from cotune_sw.c_text import (
    hidden_sizes,
    kernel_source,
    lines,
    rolled_loop,
    separate_function,
)
from cotune_sw.kernel import Kernel, Unsupported, align
from cotune_sw.kernels.machine import DATA_CACHE_BYTES, MISS_CYCLES_PER_BYTE
from cotune_sw.kernels.plan import Grain, tile_grain
from cotune_sw.kernels.scalar.packing import block_members, folded_bias
from cotune_sw.kernels.scalar.staging import gather_function
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector.assembly import MACRO
from cotune_sw.operators import NO_PADDING, Convolution, Pair, Pool

_MOST_PATCH_BYTES = 1 << 20
_CALL_CYCLES = 25
_RUN_CYCLES = 30  # of copying, besides the bytes

_COPY_AND_FILL = """\
typedef {unit} __attribute__((may_alias)) LOCAL(unit);

static inline int LOCAL(strip)(int bytes) {{
    __asm__ volatile(VECTOR_TEXT("vsetvli %0, %0, e8, m8, ta, ma") : "+r"(bytes));
    return bytes;
}}

static inline LOCAL(unit) *LOCAL(copy)(LOCAL(unit) *start, const LOCAL(unit) *source, int count) {{
    const char *from = (const char *)source;
    ROLLED for (char *to = (char *)start, *end = (char *)(start + count); to != end;) {{
        int bytes = LOCAL(strip)(end - to);
        VECTOR("vle8.v v0, (%0)", "r"(from));
        VECTOR("vse8.v v0, (%0)", "r"(to));
        from += bytes, to += bytes;
    }}
    return start + count;
}}

static inline LOCAL(unit) *LOCAL(pad)(LOCAL(unit) *start, int count) {{
    ROLLED for (char *to = (char *)start, *end = (char *)(start + count); to != end;) {{
        VECTOR("vsetvli x0, %0, e32, m8, ta, ma", "r"((end - to + 3) >> 2));
        VECTOR("vmv.v.x v0, %0", "r"({padding_word:#x}));
        int bytes = LOCAL(strip)(end - to);
        VECTOR("vse8.v v0, (%0)", "r"(to));
        to += bytes;
    }}
    return start + count;
}}"""


class Tiles:
    """Where sizes do not divide, the last block and the last panel overlap the ones before."""

    def __init__(self, operator: Convolution | Pool, schedule: Vectored, groups: int = 1) -> None:
        """A panel stays within one of `groups` equal ranges of output channels."""
        self._operator, self._schedule, self._groups = operator, schedule, groups
        (height, width, filters), window = operator.output_shape, operator.window
        self._group_filters = filters // groups
        if (
            schedule.rows > height
            or schedule.columns > width
            or schedule.length > self._group_filters
        ):
            raise Unsupported("the block is larger than the output")
        if schedule.tile_rows % schedule.rows or schedule.tile_columns % schedule.columns:
            raise Unsupported("the tile is not made of whole blocks")
        if schedule.staging == "in_place" and window.padding != NO_PADDING:
            raise Unsupported("a padded input cannot be read in place")

        # Steps are in elements of whatever the blocks read.
        self.pixel = operator.input_shape.channels
        patch = window.patch(Pair(schedule.tile_rows, schedule.tile_columns))
        self._patch_rows, self.pitch = patch.y, self.pixel * patch.x
        stride = window.stride
        if schedule.staging == "in_place":
            self.pitch = self.pixel * operator.input_shape.width
        elif schedule.staging == "im2col":
            self.pixel *= math.prod(window.kernel)
            self._patch_rows, self.pitch = schedule.tile_rows, self.pixel * schedule.tile_columns
            stride = Pair(1, 1)
        self.steps = Pair(stride.y * self.pitch, stride.x * self.pixel)
        self._patch_bytes = self._patch_rows * self.pitch * operator.dtype.size_bytes
        if schedule.staging != "in_place" and self._patch_bytes > _MOST_PATCH_BYTES:
            raise Unsupported(f"a tile's input has over {_MOST_PATCH_BYTES:,} bytes")

        self._group_panels = math.ceil(self._group_filters / schedule.length)
        self.panels = groups * self._group_panels
        self.count = math.ceil(height / schedule.tile_rows) * math.ceil(
            width / schedule.tile_columns
        )
        self.blocks = math.ceil(height / schedule.rows) * math.ceil(width / schedule.columns)

    def panel_channels(self) -> np.ndarray:
        """Panels × the output channels of each."""
        filters = self._operator.output_shape.channels
        return block_members(filters, self._groups, self._schedule.length)

    def kernel(
        self, block: str, panels: Sequence[bytes], first_input: str, passes: int = 1
    ) -> Kernel:
        """`block` sees `in`, `out`, its `panel` of constants, its `pass`, and its own `partial`.

        `first_input` is C for the first channel that it reads, given its `group` and `channel`.
        """
        operator, schedule = self._operator, self._schedule
        (height, width, filters), element = operator.output_shape, operator.dtype.c_type
        patch_bytes = 0 if schedule.staging == "in_place" else align(self._patch_bytes)
        partial_words = (passes > 1) * schedule.rows * schedule.columns * schedule.length
        tile_blocks = (
            schedule.tile_rows // schedule.rows * schedule.tile_columns // schedule.columns
        )
        panel_bytes = align(len(panels[0]), ACCESS_BYTES)

        call = lines(
            f"int row = MIN(next_row, rows - {schedule.rows});",
            f"int column = MIN(next_column, columns - {schedule.columns});",
            f"LOCAL(block)(patch + row * {self.steps.y} + column * {self.steps.x} + {first_input},",
            f"    out + ((y + row) * {width} + x + column) * {filters} + channel,",
            f"    (const char *)constants + panel * {panel_bytes}, pass, partial);",
            f"partial += {partial_words};",
        )
        blocks = rolled_loop("next_column", "columns", call, step=schedule.columns)
        panel = lines(
            f"int group = panel / {self._group_panels};",
            f"int channel = group * {self._group_filters} + MIN(panel % {self._group_panels}"
            f" * {schedule.length}, {self._group_filters - schedule.length});",
            rolled_loop(
                "pass",
                passes,
                f"int32_t *partial = (int32_t *)((char *)scratch + {patch_bytes});",
                rolled_loop("next_row", "rows", blocks, step=schedule.rows),
            ),
        )
        tile = lines(
            f"int y = MIN(next_y, height - {schedule.rows});",
            f"int x = MIN(next_x, width - {schedule.columns});",
            f"int rows = MIN(height - y, {schedule.tile_rows});",
            f"int columns = MIN(width - x, {schedule.tile_columns});",
            self._stage(),
            rolled_loop("panel", "panels", panel),
        )
        tiles = rolled_loop("next_x", "width", tile, step=schedule.tile_columns)
        body = [
            hidden_sizes(height=height, width=width, panels=self.panels),
            rolled_loop("next_y", "height", tiles, step=schedule.tile_rows),
        ]
        parameters = (
            f"const {element} *in, {element} *out, const char *panel, int pass, int32_t *partial"
        )
        helpers = [MACRO, self._gather(), separate_function("block", parameters, block)]
        return Kernel(
            kernel_source(f"{operator.title}, on vectors", operator.dtype, body, helpers),
            b"".join(it.ljust(panel_bytes, b"\0") for it in panels),
            patch_bytes + 4 * partial_words * tile_blocks,
        )

    def _stage(self) -> str:
        window, element = self._operator.window, self._operator.dtype.c_type
        if self._schedule.staging == "in_place":
            return f"const {element} *patch = in + y * {self.steps.y} + x * {self.steps.x};"
        top = f"y * {window.stride.y} - {window.padding.top}"
        left = f"x * {window.stride.x} - {window.padding.left}"
        return lines(
            f"LOCAL(gather)(scratch, input0, {top}, {left}, rows, columns);",
            f"const {element} *patch = scratch;",
        )

    def _gather(self) -> str:
        if self._schedule.staging == "in_place":
            return ""
        im2col = self._schedule.staging == "im2col"
        return gather_function(self._operator, self.pitch, im2col=im2col, movers=_COPY_AND_FILL)

    def rough_cycles(self, block_cycles: float, panel_bytes: int, passes: int = 1) -> float:
        operator, schedule = self._operator, self._schedule
        size_bytes = operator.dtype.size_bytes
        input_bytes = math.prod(operator.input_shape) * size_bytes
        cycles = self.panels * self.blocks * (block_cycles + passes * _CALL_CYCLES)
        tile_bytes = min(self._patch_bytes, input_bytes / self.count * 2)
        if schedule.staging != "in_place":
            tile_bytes, runs = self._patch_bytes, 2 * self._patch_rows
            if schedule.staging == "im2col":
                runs = (
                    schedule.tile_rows * schedule.tile_columns * math.prod(operator.window.kernel)
                )
            cycles += self.count * (runs * _RUN_CYCLES + tile_bytes * 0.35)
        # The queue hides much of each miss.
        missed_bytes: float = input_bytes + self.panels * panel_bytes
        if tile_bytes + self.panels * panel_bytes > DATA_CACHE_BYTES:
            missed_bytes += self.count * self.panels * panel_bytes
        if (tile_bytes + panel_bytes) / passes > DATA_CACHE_BYTES:
            missed_bytes += self.panels * (self.count * tile_bytes + self.blocks * panel_bytes / 2)
        return cycles + missed_bytes * MISS_CYCLES_PER_BYTE / 2

    def grains(self, slices_channels: bool) -> tuple[Grain | None, ...]:
        schedule, window = self._schedule, self._operator.window
        rows = tile_grain(window, 0, schedule.tile_rows)
        columns = tile_grain(window, 1, schedule.tile_columns)
        # Two panels, since one alone might stay in the cache where all would not.
        filters = Grain(schedule.length, 2 * schedule.length) if slices_channels else None
        return rows, None if schedule.staging == "in_place" else columns, filters


def panel_constants(operator: Convolution, rescaling: dict[str, np.ndarray]) -> np.ndarray:
    """Words × output channels: the bias, and then `rescaling`. The bias takes in the zero point."""
    words = np.array([folded_bias(operator), *rescaling.values()])
    return words.astype(operator.dtype.accumulator.numpy)
