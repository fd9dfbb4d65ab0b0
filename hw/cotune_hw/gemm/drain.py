"""Takes finished sums through the epilogue's first pipeline, and puts them in memory order."""

from typing import Any

from amaranth import Array, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.gemm.parameters import GemmParameters
from cotune_hw.gemm.passes import SIDE, STRIPE
from cotune_hw.gemm.registers import COUNT_BITS, SIZE_BITS
from cotune_hw.slot.banked_memory import BankedMemory
from cotune_hw.slot.constants import ENTRIES
from cotune_hw.slot.dma import low_bits
from cotune_hw.slot.epilogue import TALLY_BITS, chunk_layout
from cotune_hw.slot.pipeline import delay, minimum, named, valid_only


class Drain(wiring.Component):
    """Moves `lanes` results a cycle into a ring buffer, and as many out of it.

    The array finishes a stripe of channels at a time, but main memory is fast only on long runs,
    so a tile is put together here first. Its pixels leave as its last stripe completes them.
    A stripe takes 2 cycles to start; a tile's first waits for its constants and for room.
    """

    def __init__(self, design: GemmParameters, *, scale_latency: int) -> None:
        self._design = design
        self._scale_latency = scale_latency
        sum_bits = design.types.accumulator.bits
        super().__init__(
            {
                "stripes": In(stream.Signature(STRIPE)),
                "totals": In(stream.Signature(data.ArrayLayout(sum_bits, design.columns))),
                "tile_sizes": In(stream.Signature(SIZE_BITS)),
                "constants_loaded": In(TALLY_BITS),
                "sums": Out(data.ArrayLayout(sum_bits, design.lanes)),
                "entry": Out(range(ENTRIES)),
                "scaled": In(design.types.output.bits * design.lanes),
                "room": In(1),
                "chunks": Out(valid_only(chunk_layout(design.lanes, design.dtype, design.port))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        lanes, size = self._design.lanes, self._design.output_items
        m.submodules.buffer = buffer = BankedMemory(
            size, lanes, lanes, synchronous=True, item_bits=self._design.types.output.bits
        )
        # Positions in the ring have two more bits than addresses, to tell how far apart they are.
        complete, tail = Signal(exact_log2(size) + 2), Signal(exact_log2(size) + 2)
        self._fill(m, buffer, complete, tail)
        self._empty(m, buffer, complete, tail)
        return m

    def _fill(self, m: Module, buffer: BankedMemory, complete: Signal, tail: Signal) -> None:
        lanes, columns = self._design.lanes, self._design.columns
        stripe = self.stripes.payload
        tile_end, stripe_start, pixel_start = (Signal.like(tail) for _ in range(3))
        stripe_entry = Signal.like(self.entry)
        column, row = Signal(COUNT_BITS), Signal(COUNT_BITS)
        part = Signal(range(-(-columns // lanes)))
        done = named(m, part * lanes)
        left = Signal(SIDE)
        moves = Signal()

        with m.FSM():
            with m.State("idle"), m.If(self.stripes.valid):
                with m.If(stripe.first):
                    m.d.sync += [
                        stripe_start.eq(tile_end),
                        tile_end.eq(tile_end + stripe.output_items),
                        stripe_entry.eq(stripe.first_entry),
                    ]
                m.next = "wait"
            with m.State("wait"):
                m.d.sync += [pixel_start.eq(stripe_start), left.eq(stripe.width)]
                fits = (tile_end - tail)[: len(tail)] <= self._design.output_items
                with m.If(fits & (stripe.constants == self.constants_loaded)):
                    m.next = "move"
            with m.State("move"), m.If(self.totals.valid):
                m.d.comb += moves.eq(1)
                m.d.sync += [part.eq(part + 1), left.eq(left - lanes)]
                with m.If(left <= lanes):
                    m.d.comb += self.totals.ready.eq(1)
                    m.d.sync += [
                        part.eq(0),
                        left.eq(stripe.width),
                        pixel_start.eq(pixel_start + stripe.channels),
                        column.eq(column + 1),
                    ]
                    with m.If(column == stripe.last_column):
                        m.d.sync += [column.eq(0), row.eq(row + 1)]
                        with m.If(row == stripe.last_row):
                            m.d.comb += self.stripes.ready.eq(1)
                            m.d.sync += [
                                row.eq(0),
                                stripe_start.eq(stripe_start + stripe.width),
                                stripe_entry.eq(stripe_entry + part + 1),
                            ]
                            m.next = "idle"

        totals, bits = Value.cast(self.totals.payload), len(self.sums[0])
        parts = Array(totals[bits * first :][: bits * lanes] for first in range(0, columns, lanes))
        m.d.comb += self.sums.eq(delay(m, parts[part] if len(parts) > 1 else parts[0]))
        m.d.comb += self.entry.eq(delay(m, stripe_entry + part))

        latency = 1 + self._scale_latency
        position = delay(m, (pixel_start + done)[: len(tail)], latency)
        count = Mux(moves, minimum(left, lanes), 0)[: lanes.bit_length()]
        count = delay(m, count, latency, reset=True)
        m.d.comb += [
            buffer.write_address.eq(position),
            buffer.write_data.eq(self.scaled),
            buffer.write_mask.eq(low_bits(count, lanes)),
        ]
        with m.If((count != 0) & delay(m, stripe.last, latency)):
            m.d.sync += complete.eq(position + count)

    def _empty(self, m: Module, buffer: BankedMemory, complete: Signal, tail: Signal) -> None:
        lanes = self._design.lanes
        items_left = Signal(SIZE_BITS)
        is_last = named(m, items_left <= lanes)
        count = named(m, Mux(is_last, items_left, lanes)[: lanes.bit_length()])
        ready_items = named(m, (complete - tail)[: len(tail)])
        moves = Signal()
        with m.If(items_left == 0):
            m.d.comb += self.tile_sizes.ready.eq(1)
            with m.If(self.tile_sizes.valid):
                m.d.sync += items_left.eq(self.tile_sizes.payload)
        with m.Elif(self.room & (ready_items >= count)):
            m.d.comb += moves.eq(1)
            m.d.sync += [tail.eq(tail + count), items_left.eq(items_left - count)]

        latency = BankedMemory.READ_LATENCY
        m.d.comb += [
            buffer.read_address.eq(tail),
            self.chunks.valid.eq(delay(m, moves, latency, reset=True)),
            self.chunks.payload.data.eq(buffer.read_data),
            self.chunks.payload.count.eq(
                delay(m, count, latency) * self._design.types.output.size_bytes
            ),
            self.chunks.payload.last.eq(delay(m, is_last, latency)),
        ]
