"""The cycle model: follows a step's tiles through loading, computing and storing.

By default it predicts a step that is queued behind another, whose first weights have thus been
fetched.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from cotune_hw.bus import BURST_BEATS, MemoryPort, MemoryTiming
from cotune_hw.gemm.accumulator import add_latency, pass_spacing
from cotune_hw.gemm.array import array_latency
from cotune_hw.gemm.design import GemmDesign
from cotune_hw.gemm.parameters import LOW_WEIGHT_ROWS, WEIGHT_BUFFER_ROWS
from cotune_hw.memory_switch import read_latency
from cotune_hw.slot.constants import entries_of
from cotune_hw.slot.dma import BUFFER_BEATS
from cotune_hw.slot.epilogue import WORD_BYTES
from cotune_hw.slot.requantiser import PUMP_CYCLES
from cotune_sw.drivers.boxes import Extent, timing_of
from cotune_sw.drivers.commands import Fence
from cotune_sw.drivers.epilogue import buffering_gain, constants_bytes
from cotune_sw.drivers.gemm import tiling
from cotune_sw.drivers.gemm.mapping import Mapping
from cotune_sw.drivers.gemm.schedule import GemmSchedule, Layout
from cotune_sw.drivers.prefetch import QUEUED_UPDATES, Bus, Prefetch, Weights

# Pipeline depths, without main memory's latency.
_LOAD_CYCLES = 16  # from a load's start to its first byte in the scratchpad
_SCALE_CYCLES = 19  # from a pixel's issue to the output buffer, without the array
# These two are without the epilogue's combiner.
_STORE_CYCLES = 12  # from the output buffer to a burst's address
_TILE_STORE_CYCLES = 10  # between one tile's last chunk and the next one's first
_STRIPE_CYCLES = 2
_UPDATE_CYCLES = 2  # in which the walker gives no pass
_TILE_COMMAND_CYCLES = 24  # for the core to issue a tile's commands
_SETTLING_TURNS = 2  # after so many equal tiles, each further one costs what the last did


class _Tile(NamedTuple):
    """The cycles that one tile needs of each resource."""

    input: float
    weights: float
    compute: float
    first_stripe: float
    head_start: float  # of `compute`, what the result queue lets the array do before the drain
    last_pass: float
    drain: float
    last_stripe_drain: float
    store: float
    fetch: float  # of the epilogue's other operand
    shared: float  # of the rate that reads and writes share, without the weights


def predict_cycles(
    mapping: Mapping,
    schedule: GemmSchedule,
    memory: MemoryTiming,
    weights: Weights = Weights.QUEUED,
) -> int:
    """Raises `Unsupported` if a tile exceeds a buffer."""
    timeline = _follow(mapping, schedule, memory, weights)
    storing = (
        _STORE_CYCLES
        + mapping.outlet.latency
        + mapping.outlet.flush_cycles(mapping.design.port, memory)
    )
    return round(max(timeline.stored + storing, timeline.traffic, timeline.shared + storing))


def _follow(
    mapping: Mapping, schedule: GemmSchedule, memory: MemoryTiming, weights: Weights
) -> "_Timeline":
    height, width, channels = mapping.outlet.grid
    size = tiling.check(mapping, schedule)
    channel_runs = _runs(channels, schedule.tile_channels)
    timeline = _Timeline(
        mapping, schedule, memory, size, channel_runs, weights is Weights.UNFETCHED
    )
    for (rows, row_count), (columns, column_count) in itertools.product(
        _runs(height, schedule.tile_rows, schedule.first_rows, schedule.last_rows),
        _runs(width, schedule.tile_columns),
    ):
        y, x = tiling.row_span(mapping, rows), tiling.column_span(mapping, columns)
        tiles = [(_tile(mapping, schedule, memory, y, x, part), n) for part, n in channel_runs]
        if weights is Weights.FREE:
            tiles = [(tile._replace(weights=0), n) for tile, n in tiles]
        timeline.repeat(functools.partial(timeline.add, tiles), row_count * column_count)
    return timeline


@functools.lru_cache(maxsize=4096)
def predict_prefetch(mapping: Mapping, schedule: GemmSchedule, memory: MemoryTiming) -> Prefetch:
    tile = (schedule.tile_rows, schedule.tile_columns, schedule.tile_channels)
    tiles = math.prod(
        math.ceil(size / part) for size, part in zip(mapping.outlet.grid, tile, strict=True)
    )
    channels = range(min(schedule.tile_channels, mapping.output.channels))
    updates = tiles * len(list(tiling.input_slices(mapping, schedule, channels)))
    predict = functools.partial(predict_cycles, mapping, schedule, memory)
    timeline = _follow(mapping, schedule, memory, Weights.QUEUED)
    # The next step's first weights go before the input, and the others take turns with it while
    # the array computes. Neither happens while the step's own weights keep the bus busy.
    design = mapping.design
    urgent = timeline.lookahead * _prefetch_beats(design, LOW_WEIGHT_ROWS) / _prefetch_beats(design)
    taking_turns = timeline.compute / 2 * min(QUEUED_UPDATES / updates, 1)
    contested = (urgent + taking_turns) * max(1 - timeline.weights / timeline.input, 0)
    bus = Bus(timeline.traffic, timeline.shared, timeline.read_share, contested)
    ahead = min(timeline.lookahead, timeline.weights)
    rest = timeline.weights - ahead
    return Prefetch.of(predict, ahead + timeline.early_constants, rest, updates, bus)


def _prefetch_beats(design: GemmDesign, rows: int = WEIGHT_BUFFER_ROWS) -> int:
    """How much of its weights the design can fetch ahead."""
    return rows * design.weight_row_beats + BUFFER_BEATS


def _runs(total: int, size: int, first: int = 0, last: int = 0) -> list[tuple[range, int]]:
    """The pieces of `tiling.cut`, with the equal ones in the middle given once, and counted."""
    first = min(first, total)
    last = min(last, total - first)
    whole, rest = divmod(total - first - last, size)
    edge = int(whole > 0 and not first)
    pieces, start = [], 0
    for length, count in ((first, 1), (size, edge), (size, whole - edge), (rest, 1), (last, 1)):
        if length and count:
            pieces.append((range(start, start + length), count))
        start += length * count
    return pieces


def _tile(
    mapping: Mapping,
    schedule: GemmSchedule,
    memory: MemoryTiming,
    y: tiling.Span,
    x: tiling.Span,
    channels: range,
) -> _Tile:
    design, sizes, port = mapping.design, mapping.sizes, mapping.design.port
    pixels = len(y.outputs) * len(x.outputs)
    stripes = mapping.stripe_widths(len(channels))
    runs = len(stripes) * mapping.window.kernel.y * mapping.taps_x
    shortest_pass = max(pixels, pass_spacing(design.dtype, alone=pixels == 1))

    input_cycles = compute = weight_rows = walking = shared = 0.0
    source, other, target = (timing_of(it, memory) for it in sizes.on_chip)
    for piece in tiling.input_slices(mapping, schedule, channels):
        if mapping.grouped or schedule.update_channels or channels.start == 0:
            _, extent = mapping.input_box(y.inputs, x.inputs, piece.inputs)
            input_cycles += extent.transfer_cycles(port, source)
            shared += extent.shared_cycles(port, source)
        whole, rest = divmod(len(piece.run), design.rows)
        for rows, count in ((design.rows, whole), (rest, rest > 0)):
            compute += runs * count * max(shortest_pass, 0 if sizes.uniform else rows + 1)
        walking += runs * (whole + (rest > 0)) + _STRIPE_CYCLES * len(stripes) + _UPDATE_CYCLES
        weight_rows += runs * (1 if mapping.layout is Layout.DIAGONAL else len(piece.run))
    if sizes.uniform:
        weight_rows = 1

    finish = mapping.finish(y.outputs, x.outputs, channels)
    fetch = finish.fetched.transfer_cycles(port, other) if finish.fetched else 0
    store = max(
        finish.stored.transfer_cycles(port, target), pixels * len(channels) / design.lanes, fetch
    )
    shared += finish.stored.shared_cycles(port, target)
    shared += finish.fetched.shared_cycles(port, other) if finish.fetched else 0
    return _Tile(
        input=input_cycles,
        weights=mapping.weight_beats(weight_rows) * _cycles_per_beat(port, memory),
        compute=max(compute, walking, _TILE_COMMAND_CYCLES),
        first_stripe=compute / len(stripes) - pixels,
        head_start=(design.accumulator // pixels + 1) * compute / len(stripes) - pixels,
        last_pass=pixels,
        drain=pixels * tiling.entries(mapping, len(channels)) + _STRIPE_CYCLES * len(stripes),
        last_stripe_drain=pixels * -(-stripes[-1] // design.lanes),
        store=store,
        fetch=store if finish.fetched == finish.stored else fetch,
        shared=shared,
    )


@functools.cache
def _cycles_per_beat(port: MemoryPort, memory: MemoryTiming) -> float:
    return Extent(port.burst_bytes).transfer_cycles(port, memory) / port.burst_beats


class _Timeline:
    """When each stage finished with the latest tile. `traffic` is the read bus's work so far."""

    def __init__(
        self,
        mapping: Mapping,
        schedule: GemmSchedule,
        memory: MemoryTiming,
        size: tiling.TileSize,
        channel_runs: list[tuple[range, int]],
        idle: bool,
    ) -> None:
        design, self._idle = mapping.design, idle
        # The inputs of later tiles that fit beside the first, in first tiles.
        tile_items = schedule.tile_rows * schedule.tile_columns * schedule.tile_channels
        later_tiles = max(math.prod(mapping.outlet.grid) / tile_items - 1, 0)
        held_inputs = design.scratchpad_items / size.input_items
        self._early_inputs = min(held_inputs - 1, later_tiles)
        # The share of a tile that has to wait until the tile before has left its buffer.
        self._late_input = max(0.0, 2 - held_inputs)
        self._late_output = max(0.0, 2 - design.output_items / size.output_items)
        latency = memory.latency_cycles + read_latency(design.port)
        self._load_latency = _LOAD_CYCLES + latency * (not mapping.sizes.on_chip.input)
        self._array_latency = _SCALE_CYCLES + array_latency(design) + add_latency(design.dtype)
        self._array_latency += PUMP_CYCLES * design.pump
        beat_cycles = _cycles_per_beat(design.port, memory)
        self.lookahead = _prefetch_beats(design) * beat_cycles
        self.read_share = memory.shared_cycles(design.port.beat_bytes) / beat_cycles
        self._store_latency = _STORE_CYCLES + BURST_BEATS + mapping.outlet.latency
        self._store_gap = _TILE_STORE_CYCLES + mapping.outlet.latency
        self._store_gap += self._load_latency * bool(mapping.sizes.other)
        self._fenced = schedule.fence is Fence.TILE

        entries = sum(tiling.entries(mapping, len(part)) * n for part, n in channel_runs)
        self._reloads_constants = entries > entries_of(design.lanes)
        if self._reloads_constants:
            entries = tiling.entries(mapping, len(channel_runs[0][0]))
        size_bytes = constants_bytes(mapping.sizes, entries * design.lanes)
        on_bus = size_bytes * beat_cycles / design.port.beat_bytes
        self._constants = max(on_bus, size_bytes / WORD_BYTES)
        self._constants_share = on_bus / self._constants  # of the bus: they go in a word a cycle
        # Behind another step, so much of the constants is taken in before the input comes.
        early = self._load_latency + mapping.outlet.flush_cycles(mapping.design.port, memory)
        early += buffering_gain(mapping.sizes, size_bytes, self._constants, design.port)
        self.early_constants = 0 if idle else min(early, self._constants)
        self._buffered_constants = 0 if idle else BUFFER_BEATS * design.port.outer_beats

        self._pending_fetch = 0.0
        self._started = False
        self.read = float(self._load_latency)
        self.traffic = self.computed = self.drained = self.stored = 0.0
        self.shared = self.weights = self.input = self.compute = 0.0

    def add(self, tiles: list[tuple[_Tile, int]]) -> None:
        for tile, count in tiles:
            self.repeat(functools.partial(self._advance, tile), count)

    def repeat(self, turn: Callable[[], None], count: int) -> None:
        for _ in range(min(count, _SETTLING_TURNS)):
            traffic, computed, stored = self.traffic, self.computed, self.stored
            shared, weights, inputs, compute = self.shared, self.weights, self.input, self.compute
            turn()
        if (left := count - _SETTLING_TURNS) > 0:
            traffic = (self.traffic - traffic) * left
            # Stores that are catching up after a late start are no measure of the pace.
            period = max(self.stored - stored, self.computed - computed)
            later = max(period * left, self.read + traffic - self.computed)
            self.traffic += traffic
            self.shared += (self.shared - shared) * left
            self.weights += (self.weights - weights) * left
            self.input += (self.input - inputs) * left
            self.compute += (self.compute - compute) * left
            self.read += traffic
            self.computed += later
            self.drained += later
            self.stored += later

    def _advance(self, tile: _Tile) -> None:
        started = self._started
        if self._fenced and started:
            self.read = self.stored + self._store_latency + 3 * self._load_latency
        # On an idle slot, the first weights take turns on the bus with all else that is wanted.
        unfetched = min(self.lookahead, tile.weights) if self._idle and not started else 0
        self.read += tile.input + min(tile.input, unfetched)
        start = max(self.read, self.computed + self._late_input * tile.input)

        constants = self._constants if self._reloads_constants or not started else 0
        may_drain, share = self.drained, self._constants_share
        if not started:
            late = constants - self.early_constants
            rivals = max(self._early_inputs * tile.input, unfetched - tile.input)
            unbuffered = min(late, max(constants - self._buffered_constants, 0))
            on_bus = share * unbuffered
            may_drain = self.read + late + max(on_bus + min(on_bus, rivals) - unbuffered, 0)
        elif constants:
            may_drain = max(self.read, self.stored) + constants
        others = share * constants + self._pending_fetch + tile.weights
        self.traffic += tile.input + others
        self.weights += tile.weights
        self.input += tile.input
        self.compute += tile.compute
        self.shared += tile.shared + self.read_share * (share * constants + tile.weights)
        if started:
            self.read = max(self.read, start - self.lookahead) + others
        else:
            self.read += others - min(self.lookahead, tile.weights) + max(unfetched - tile.input, 0)
            self.read -= share * self.early_constants
        if self._late_output:
            may_drain = max(may_drain, self.stored - (1 - self._late_output) * tile.store)
        if tile.head_start < tile.compute - tile.last_pass:
            start = max(start, may_drain - tile.head_start)
        self.computed = max(start + tile.compute, self.read + tile.last_pass)

        self.drained = max(
            self.computed - tile.last_pass + self._array_latency + tile.last_stripe_drain,
            max(may_drain, start + tile.first_stripe + self._array_latency) + tile.drain,
        )
        may_store = max(self.stored + self._store_gap, self.drained - tile.last_stripe_drain)
        self.stored = max(may_store + tile.store, self.drained)
        self._pending_fetch = tile.fetch
        self._started = True
