"""Finds the schedules that the cycle model likes best."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cotune_hw.bus import MemoryTiming
from cotune_hw.gemm.design import GemmDesign
from cotune_hw.slot.constants import ENTRIES
from cotune_sw.drivers.gemm import tiling
from cotune_sw.drivers.gemm.mapping import Mapping, map_convolution
from cotune_sw.drivers.gemm.model import predict_cycles
from cotune_sw.drivers.gemm.schedule import GemmSchedule, Layout
from cotune_sw.drivers.lowering import Geometry
from cotune_sw.kernel import Unsupported

_KEPT_SCHEDULES = 3
_CLOSE_MAPPING = 1.25  # a mapping with this many times the fewest passes is still tried


@functools.lru_cache(maxsize=4096)
def best_schedules(
    design: GemmDesign, geometry: Geometry, memory: MemoryTiming
) -> list[tuple[GemmSchedule, int]]:
    """A few schedules and their predicted cycles, best first. Raises `Unsupported`."""
    found: dict[GemmSchedule, int] = {}
    fewest = 0.0
    for work, mapping in sorted(_mappings(design, geometry), key=lambda pair: pair[0]):
        if found and work > _CLOSE_MAPPING * fewest and work > min(found.values()) / 2:
            break
        fewest = fewest if found else work
        found |= _search_tiles(mapping, memory)
    if not found:
        raise Unsupported("one pixel's window does not fit the scratchpad")
    return sorted(found.items(), key=lambda pair: pair[1])[:_KEPT_SCHEDULES]


def _mappings(design: GemmDesign, geometry: Geometry) -> Iterator[tuple[float, Mapping]]:
    """Each possible mapping, with a bound on its cycles. Folds are tried only while they pay."""
    for layout in Layout:
        least = float("inf")
        ragged = geometry.filters % min(design.rows, design.columns)
        for fold in range(1, design.columns + 1 if ragged else 2):
            with contextlib.suppress(Unsupported):
                mapping = map_convolution(design, geometry, layout, fold)
                if (work := _work(mapping)) < least:
                    least = work
                    yield work, mapping


def _work(mapping: Mapping) -> float:
    design, (height, width, channels) = mapping.design, mapping.output
    runs = len(mapping.stripes(range(channels))) * mapping.window.kernel.y * mapping.taps_x
    passes = runs * -(-mapping.group_inputs // design.rows)
    weight_rows = passes if mapping.layout is Layout.DIAGONAL else runs * mapping.group_inputs
    return max(passes * height * width, weight_rows * design.weight_row_beats)


def _search_tiles(mapping: Mapping, memory: MemoryTiming) -> dict[GemmSchedule, int]:
    """Chooses the tile first, then the first and the last tile's rows."""
    found: dict[GemmSchedule, int] = {}

    def best_of(schedules: Iterable[GemmSchedule]) -> GemmSchedule | None:
        for schedule in schedules:
            if schedule not in found:
                with contextlib.suppress(Unsupported):
                    found[schedule] = predict_cycles(mapping, schedule, memory)
        return min(found, key=found.__getitem__, default=None)

    best = best_of(_plain_schedules(mapping))
    if best and best.tile_columns == mapping.output.width:
        shorter = sorted({best.tile_rows // part for part in (2, 4, 8)} - {0})
        best = best_of(replace(best, first_rows=rows) for rows in shorter) or best
        best_of([replace(best, last_rows=rows) for rows in shorter])
    return found


def _plain_schedules(mapping: Mapping) -> Iterator[GemmSchedule]:
    """For a few channel tiles: the largest tile that fits, and halves of it."""
    design, (height, width, _) = mapping.design, mapping.output
    enough_pixels = min(height * width, 4 * design.rows * design.weight_row_beats)
    for pixel in _one_pixel_schedules(mapping):
        largest = _grow(mapping, _grow(mapping, pixel, "tile_columns", width), "tile_rows", height)
        if not _fits(mapping, largest):
            continue
        schedule = largest
        while True:
            yield schedule
            pixels = schedule.tile_rows * schedule.tile_columns
            if pixels == 1 or (schedule is not largest and pixels <= design.rows * 2):
                break
            if schedule.tile_rows > 1:
                schedule = replace(schedule, tile_rows=_even(height, -(-schedule.tile_rows // 2)))
            elif schedule is largest:
                schedule = replace(schedule, tile_columns=_even(width, -(-pixels // 2)))
            else:
                break
        if largest.tile_rows * largest.tile_columns >= min(2 * enough_pixels, height * width):
            if not mapping.grouped or height > 1:
                return


def _one_pixel_schedules(mapping: Mapping) -> Iterator[GemmSchedule]:
    """Ever fewer channels, which leave room for more pixels; last, slices of the input too."""
    design, channels = mapping.design, mapping.output.channels
    unit = mapping.group_outputs if mapping.grouped else design.columns
    units = min(-(-channels // unit), max(1, ENTRIES // tiling.entries(mapping, range(unit))))
    while True:
        schedule = GemmSchedule(mapping.layout, 1, 1, min(units * unit, channels), mapping.fold)
        yield schedule
        if units == 1:
            break
        units = -(-units // 2)
    if mapping.layout is Layout.TAPS and not mapping.grouped:
        window = mapping.window.extent.y * mapping.window.extent.x
        room = design.scratchpad_bytes // (window * mapping.geometry.dtype.size_bytes)
        for share in (2, 32):
            size = room // share // design.rows * design.rows or room // share
            if 0 < size < mapping.input.channels:
                yield replace(schedule, update_channels=size)


def _fits(mapping: Mapping, schedule: GemmSchedule) -> bool:
    try:
        tiling.check(mapping, schedule)
    except Unsupported:
        return False
    return True


def _even(total: int, size: int) -> int:
    """The smallest size that cuts `total` into no more pieces than `size` does."""
    return -(-total // -(-total // size))


def _grow(mapping: Mapping, schedule: GemmSchedule, axis: str, total: int) -> GemmSchedule:
    """The schedule with the most along `axis` that fits, evened out."""
    pixels = schedule.tile_rows * schedule.tile_columns
    low, high = 1, max(1, min(total, mapping.design.accumulator // pixels))
    size = high
    while low < high:
        if _fits(mapping, replace(schedule, **{axis: size})):  # type: ignore[arg-type]
            low = size
        else:
            high = size - 1
        size = (low + high + 1) // 2
    return replace(schedule, **{axis: _even(total, low)})  # type: ignore[arg-type]
