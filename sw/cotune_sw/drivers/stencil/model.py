"""The cycle model: prices one pass of each size, and adds them up.

It predicts a step that is queued behind one like itself, whose work hides its commands and as
many of its weights as the buffer has room for.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from cotune_hw.bus import BEAT_BYTES, MemoryTiming
from cotune_hw.slot.constants import ENTRIES
from cotune_hw.slot.dma import BUFFER_BYTES
from cotune_hw.stencil.design import StencilDesign
from cotune_hw.stencil.engine import engine_latency
from cotune_sw.drivers.boxes import Extent, box
from cotune_sw.drivers.commands import Fence
from cotune_sw.drivers.epilogue import constants_bytes
from cotune_sw.drivers.lowering import Lowered
from cotune_sw.drivers.stencil.passes import (
    Pass,
    Taps,
    Tile,
    ceil_div,
    pixel_chunks,
    plan_pass,
    result_width,
)
from cotune_sw.drivers.stencil.schedule import StencilSchedule, checked_view, filter_span
from cotune_sw.drivers.stencil.view import View

# Pipeline depths, without main memory's latency.
_LOAD_CYCLES = 10  # from a load's start to its first beat in use
_REFILL_CYCLES = 5  # from dropping a window to being able to use the one that takes its place
_STORE_CYCLES = 28  # from the engine's last chunk to the last burst's address
_PASS_COMMAND_CYCLES = 16  # for the core to issue a pass's commands


class _Cost(NamedTuple):
    """One pass's cycles, each as if nothing else held it up."""

    lead: float  # until the first window
    body: float  # from there to the last term
    backlog: float  # the part of `body` that is left when the scanner moves on to the next pass
    input: float  # on the bus
    weights: float  # on the bus
    late_weights: float  # waiting for those that have no room until the pass before has ended


def predict_cycles(
    design: StencilDesign, lowered: Lowered, schedule: StencilSchedule, memory: MemoryTiming
) -> int:
    """Raises `Unsupported` if a tile exceeds a buffer."""
    view = checked_view(design, lowered, schedule)
    load = _LOAD_CYCLES + memory.latency_cycles
    drain = engine_latency(design, lanewise=view.lanewise) + 2
    parts = list(_kernel_parts(design, view, schedule))
    one_pass = sum(count for _, count in parts) == 1
    places = ceil_div(view.output.height, schedule.rows)
    places *= ceil_div(view.output.width, schedule.columns)
    # A tile of one pass keeps its weights for the next place.
    load_share = 1 / places if one_pass else 1

    busy = reads = tiles = 0.0
    start = last_burst = None
    for tile, tile_count in _tiles(view, schedule):
        _, output = box(view.output, *tile, design.item_bytes)
        store = output.transfer_cycles(memory)
        residual = store * lowered.residual
        tiles += tile_count
        reads += tile_count * residual
        last_burst = min(output.run_bytes / BEAT_BYTES, 16)
        for index, (taps, count) in enumerate(parts):
            stores = index == len(parts) - 1
            plan = plan_pass(design, view, tile, taps)
            cost = _cost(
                design, view, tile, plan, memory, store * stores / count, residual * stores
            )
            on_bus = cost.input + load_share * cost.weights
            gap = max(drain, cost.lead - cost.backlog)
            cycles = cost.body + max(gap, load_share * cost.late_weights)
            weights_pace = load_share * (cost.weights + load)
            busy += tile_count * count * max(cycles, on_bus, weights_pace, _PASS_COMMAND_CYCLES)
            reads += tile_count * count * on_bus
            if start is None:
                start, first_gap = cost, max(cycles, on_bus, weights_pace) - cost.body

    assert start is not None and last_burst is not None
    constants, loads = _constants(design, view, schedule, memory)
    # The first constants and the first input share the bus.
    first = constants / loads
    ready = max(first + min(first, start.input, BUFFER_BYTES / BEAT_BYTES + start.lead), start.lead)
    finish = _STORE_CYCLES + last_burst + memory.latency_cycles + load * lowered.residual
    busy += load + max(ready, start.late_weights) - first_gap + drain + finish
    busy += (loads - 1) * (first + load + _STORE_CYCLES)
    if schedule.fence is Fence.TILE:
        busy += (tiles - 1) * (load + start.lead + finish + _PASS_COMMAND_CYCLES)
    return round(max(busy, reads + constants + load))


def _sizes(total: int, size: int) -> list[tuple[range, int]]:
    """A typical piece of each size that `cuts` makes, and the number of them."""
    whole, rest = divmod(total, size)
    typical = size * (whole > 2)
    pieces = [(range(typical, typical + size), whole), (range(total - rest, total), int(rest > 0))]
    return [piece for piece in pieces if piece[1]]


def _products(*axes: list[tuple[range, int]]) -> Iterator[tuple[list[range], int]]:
    for choice in itertools.product(*axes):
        yield [piece for piece, _ in choice], math.prod(count for _, count in choice)


def _tiles(view: View, schedule: StencilSchedule) -> Iterator[tuple[Tile, int]]:
    height, width, filters = view.output
    span = filter_span(view, schedule)
    for pieces, count in _products(
        _sizes(height, schedule.rows),
        _sizes(width, schedule.columns),
        _sizes(span, schedule.filters),
    ):
        yield Tile(*pieces), count * (filters // span)


def _kernel_parts(
    design: StencilDesign, view: View, schedule: StencilSchedule
) -> Iterator[tuple[Taps, int]]:
    blocks = (_sizes(size, design.window) for size in view.window.kernel)
    for pieces, count in _products(*blocks, _sizes(view.group_channels, schedule.channels)):
        yield Taps(*pieces), count


def _constants(
    design: StencilDesign, view: View, schedule: StencilSchedule, memory: MemoryTiming
) -> tuple[float, int]:
    """The bus cycles of all the epilogue's constants, and the number of loads that they take."""
    span = filter_span(view, schedule)
    spans = view.output.channels // span
    sizes = _sizes(span, schedule.filters)
    tiles = spans * sum(count for _, count in sizes)
    entries = [pixel_chunks(design, view, len(filters)) for filters, _ in sizes]
    total = spans * sum(each * count for each, (_, count) in zip(entries, sizes, strict=True))
    loads = 1 if total <= ENTRIES else ceil_div(tiles, ENTRIES // entries[0])
    size_bytes = constants_bytes(view.lowered, ceil_div(total, loads) * design.epilogue)
    return loads * Extent(size_bytes).transfer_cycles(memory), loads


def _cost(
    design: StencilDesign,
    view: View,
    tile: Tile,
    plan: Pass,
    memory: MemoryTiming,
    store: float,
    residual: float,
) -> _Cost:
    scan, loops, gaps = plan.scan, plan.loops, plan.scan.gaps
    rows, columns = scan.y.outputs, scan.x.outputs
    transfer = plan.input.transfer_cycles(memory)
    beat = max(1, (transfer + residual) / (scan.y.size * scan.x.size * scan.pixel_beats))

    result = loops.terms * loops.phases
    paced = max(result, ceil_div(result_width(design, view), design.epilogue))
    work = (loops.results - 1) * paced + max(result, ceil_div(loops.last_count, design.epilogue))
    # Windows that had no room arrive only after the ones before them have been dropped.
    if (late := 2 * loops.terms - design.depth) > 0:
        arrival = _REFILL_CYCLES + (late - 1) * gaps.window
        work += max(0, arrival - (loops.terms - 1) * loops.phases) * (scan.windows // loops.terms)
    work = max(work, store / (rows * columns))

    # While the scanner skips beats, the engine lives on the windows that are buffered.
    kept_span = (scan.windows - 1) * gaps.window
    pixel_scan = (gaps.pixel + kept_span) * beat
    first_scan = (loops.terms - 1) * gaps.window
    buffered = design.depth / scan.windows * work
    ahead = min(
        buffered, max(work - pixel_scan, 0) * (columns - 1) + work * loops.terms / scan.windows
    )
    pixel = max(work, pixel_scan)
    row_stall = max(0, gaps.row * beat + first_scan + _REFILL_CYCLES - buffered)
    row = max(
        columns * pixel + row_stall * (work >= pixel_scan),
        (columns - 1) * pixel_scan + (gaps.row + kept_span) * beat,
    )
    body = (rows - 1) * row + (columns - 1) * pixel + max(work, kept_span * beat - first_scan)
    # Beats after the box has ended wait for no memory.
    beats = gaps.first + kept_span + (rows - 1) * (gaps.row - gaps.pixel)
    beats += (rows * columns - 1) * (gaps.pixel + kept_span)
    empty = beats - scan.y.size * scan.x.size * scan.pixel_beats
    lead = (gaps.first + first_scan) * beat
    body = max(body - empty * (beat - 1), rows * columns * work)

    weights = Extent(plan.weight_bytes).transfer_cycles(memory)
    late_share = max(0, 2 - design.weights / loops.words)
    late_weights = max(0, late_share * weights - work)
    return _Cost(lead + _REFILL_CYCLES, body, ahead, transfer, weights, late_weights)
