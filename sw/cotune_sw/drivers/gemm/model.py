"""The cycle model: follows a step's tiles through loading, computing and storing.

It predicts a step that is queued behind another, whose first weights have thus been fetched.
"""

import itertools
from typing import NamedTuple

from cotune_hw.bus import BEAT_BYTES, BURST_BYTES, MemoryTiming
from cotune_hw.gemm.accumulator import Accumulator
from cotune_hw.gemm.design import WEIGHT_BUFFER_ROWS
from cotune_hw.slot.constants import ENTRIES
from cotune_hw.slot.dma import BUFFER_BYTES
from cotune_sw.drivers.boxes import Extent, box
from cotune_sw.drivers.commands import Fence
from cotune_sw.drivers.epilogue import constants_bytes
from cotune_sw.drivers.gemm import tiling
from cotune_sw.drivers.gemm.mapping import Mapping
from cotune_sw.drivers.gemm.schedule import GemmSchedule, Layout

# Pipeline depths, without main memory's latency.
_LOAD_CYCLES = 14  # from a load's start to its first byte in the scratchpad
_SCALE_CYCLES = 22  # from a pixel's issue to the output buffer, without the array
_STORE_CYCLES = 32  # from the output buffer to an answered write, with one burst's filling
_STRIPE_CYCLES = 2
_TILE_STORE_CYCLES = 12  # between one tile's last chunk and the next one's first
_TILE_COMMAND_CYCLES = 24  # for the core to issue a tile's commands
_SETTLING_TILES = 3  # after so many equal tiles, each further one costs the same


class _Tile(NamedTuple):
    """The cycles that one tile needs of each resource."""

    input: float
    weights: float
    constants: float
    compute: float
    last_pass: float
    drain: float
    last_stripe_drain: float
    store: float


def predict_cycles(mapping: Mapping, schedule: GemmSchedule, memory: MemoryTiming) -> int:
    """Raises `Unsupported` if a tile exceeds a buffer."""
    tiling.check(mapping, schedule)
    timeline = _Timeline(mapping, schedule, memory)
    for tile, count in _tiles(mapping, schedule, memory):
        timeline.add(tile, count)
    return round(timeline.stored + _STORE_CYCLES + memory.latency_cycles)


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


def _tiles(
    mapping: Mapping, schedule: GemmSchedule, memory: MemoryTiming
) -> list[tuple[_Tile, int]]:
    """Tiles and how often each comes. A step with channel tiles gives their mean."""
    height, width, channels = mapping.output
    channel_runs = _runs(channels, schedule.tile_channels)
    channel_tiles = sum(count for _, count in channel_runs)
    entries = sum(tiling.entries(mapping, part) * count for part, count in channel_runs)
    constants = constants_bytes(mapping.geometry, entries * mapping.design.lanes) / BEAT_BYTES
    reloads = entries > ENTRIES
    tiles: list[tuple[_Tile, int]] = []
    for (rows, row_count), (columns, column_count) in itertools.product(
        _runs(height, schedule.tile_rows, schedule.first_rows, schedule.last_rows),
        _runs(width, schedule.tile_columns),
    ):
        y, x = tiling.row_span(mapping, rows), tiling.column_span(mapping, columns)
        for part, count in channel_runs:
            tile = _tile(mapping, schedule, memory, y, x, part)
            if reloads or not tiles:
                tile = tile._replace(constants=constants / (channel_tiles if reloads else 1))
            repeats = count * row_count * column_count
            if not reloads and not tiles and repeats > 1:
                tiles.append((tile, 1))
                tile, repeats = tile._replace(constants=0), repeats - 1
            tiles.append((tile, repeats))
    return tiles


def _tile(
    mapping: Mapping,
    schedule: GemmSchedule,
    memory: MemoryTiming,
    y: tiling.Span,
    x: tiling.Span,
    channels: range,
) -> _Tile:
    design, geometry = mapping.design, mapping.geometry
    item_bytes = geometry.dtype.size_bytes
    pixels = len(y.outputs) * len(x.outputs)
    stripes = mapping.stripes(channels)
    runs = len(stripes) * mapping.window.kernel.y * mapping.taps_x
    shortest_pass = pixels if pixels == 1 else max(pixels, Accumulator.SPACING)

    input_cycles = compute = weight_rows = 0.0
    for piece in tiling.input_slices(mapping, schedule, channels):
        if mapping.grouped or schedule.update_channels or channels.start == 0:
            _, extent = box(mapping.input, y.inputs, x.inputs, piece.inputs, item_bytes)
            input_cycles += extent.transfer_cycles(memory)
        whole, rest = divmod(len(piece.run), design.rows)
        for rows, count in ((design.rows, whole), (rest, rest > 0)):
            compute += runs * count * max(shortest_pass, 0 if geometry.uniform else rows + 1)
        weight_rows += runs * (1 if mapping.layout is Layout.DIAGONAL else len(piece.run))
    if geometry.uniform:
        weight_rows = 1

    _, extent = box(mapping.output, y.outputs, x.outputs, channels, item_bytes)
    parts = [-(-len(stripe) // design.lanes) for stripe in stripes]
    return _Tile(
        input=input_cycles,
        weights=weight_rows * design.weight_row_beats * _cycles_per_beat(memory),
        constants=0,
        compute=max(compute, 3 * len(stripes), _TILE_COMMAND_CYCLES),
        last_pass=pixels,
        drain=pixels * sum(parts) + _STRIPE_CYCLES * len(stripes),
        last_stripe_drain=pixels * parts[-1],
        store=max(extent.transfer_cycles(memory), pixels * len(channels) / design.lanes),
    )


def _cycles_per_beat(memory: MemoryTiming) -> float:
    return Extent(BURST_BYTES).transfer_cycles(memory) * BEAT_BYTES / BURST_BYTES


class _Timeline:
    """When each stage finished with the latest tile."""

    _CLOCKS = ("reads", "loaded", "computed", "drained", "stored")

    def __init__(self, mapping: Mapping, schedule: GemmSchedule, memory: MemoryTiming) -> None:
        design = mapping.design
        _, input_bytes, output_bytes = tiling.largest_tile(mapping, schedule)
        # The share of a tile that has to wait until the tile before has left its buffer.
        self._late_input = max(0.0, 2 - design.scratchpad_bytes / input_bytes)
        self._late_output = max(0.0, 2 - design.output_bytes / output_bytes)
        self._load_latency = _LOAD_CYCLES + memory.latency_cycles
        self._array_latency = _SCALE_CYCLES + design.rows + design.columns / (1 + design.packed)
        self._prefetched = WEIGHT_BUFFER_ROWS * design.weight_row_beats + BUFFER_BYTES / BEAT_BYTES
        self._residual = mapping.geometry.residual
        self._fenced = schedule.fence is Fence.TILE
        self._pending_residual = 0.0
        self._started = False
        self.reads = self.loaded = float(self._load_latency)
        self.computed = self.drained = self.stored = 0.0

    def add(self, tile: _Tile, count: int) -> None:
        for _ in range(min(count, _SETTLING_TILES)):
            before = self.stored
            self._advance(tile)
        if count > _SETTLING_TILES:
            pace = max(self.stored - before, self._slowest(tile))
            for clock in self._CLOCKS:
                setattr(self, clock, getattr(self, clock) + pace * (count - _SETTLING_TILES))

    def _slowest(self, tile: _Tile) -> float:
        reads = tile.input + tile.weights + tile.constants + tile.store * self._residual
        return max(reads, tile.compute, tile.drain, tile.store)

    def _advance(self, tile: _Tile) -> None:
        if self._fenced and self._started:
            self.reads = self.loaded = self.stored + _STORE_CYCLES + 3 * self._load_latency
        # Masters share the bus evenly, so constants delay the input by at most its own length.
        self.reads += tile.input
        self.loaded = self.reads + min(tile.constants, tile.input)
        if self._started and self._late_input and tile.input:
            self.loaded = max(self.loaded, self.computed + self._late_input * tile.input)
        constants_loaded = self.reads + tile.constants
        if self._started and tile.constants:
            constants_loaded = self.stored + self._load_latency + tile.constants
        start = max(self.loaded, self.computed)
        if not self._started:
            self._prefetched = min(self._prefetched, tile.weights)
        self.reads = max(
            self.reads + tile.constants + self._pending_residual, start - self._lead(tile)
        )
        self.reads += tile.weights - self._prefetched * (not self._started)
        self.computed = max(start + tile.compute, self.reads + tile.last_pass)

        may_drain = max(self.drained, constants_loaded)
        if self._late_output:
            may_drain = max(may_drain, self.stored - (1 - self._late_output) * tile.store)
        last_pass_starts = self.computed - tile.last_pass + self._array_latency
        first_stripe_ends = start + self._array_latency
        self.drained = max(
            last_pass_starts + tile.last_stripe_drain,
            max(may_drain, first_stripe_ends) + tile.drain,
        )
        gap = _TILE_STORE_CYCLES + self._load_latency * self._residual
        may_store = max(self.stored + gap, self.drained - tile.last_stripe_drain)
        self.stored = max(may_store + tile.store, self.drained)
        self._pending_residual = tile.store * self._residual
        self._started = True

    def _lead(self, tile: _Tile) -> float:
        """How far the bus can run ahead of the array before the buffers are full."""
        return self._prefetched + tile.input if self._started else 0
