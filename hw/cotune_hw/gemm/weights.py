"""Streams weights from main memory into the array."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.gemm.parameters import LOW_WEIGHT_ROWS, WEIGHT_BUFFER_ROWS, GemmParameters
from cotune_hw.gemm.passes import WEIGHT_LOAD
from cotune_hw.gemm.registers import REGISTERS
from cotune_hw.slot.counters import at_most, flag, stepped
from cotune_hw.slot.dma import Reader
from cotune_hw.slot.floating.dot import ABSENT
from cotune_hw.slot.multiplier import widened
from cotune_hw.slot.pipeline import Queue, delay, named
from cotune_hw.slot.region import request_run

_ROWS_ON_THEIR_WAY = 2  # to the buffer, which its level does not count yet

FETCH = data.StructLayout({"address": 32, "size": REGISTERS["weights_bytes"].shape})


class WeightFeeder(wiring.Component):
    """Fetches as far ahead as its buffer allows, into later steps too: weights are constant.

    It writes a pass's weights into the array at a row a cycle, starting in the cycle after the
    last ones were `taken`, and then raises `waiting`. Rows reach the array `latency` cycles later.
    A buffered row of `nibbles` is read twice, so it costs half the bus and half the buffer.
    """

    def __init__(self, design: GemmParameters, *, latency: int) -> None:
        self._design = design
        self._latency = latency
        super().__init__(
            {
                "fetch": In(stream.Signature(FETCH)),
                "bus": Out(design.port.read),
                "load": In(stream.Signature(WEIGHT_LOAD)),
                "waiting": Out(1),
                "taken": In(1),
                "starved": Out(1),
                "runs_low": Out(1),  # the buffer is nearly empty, and there is more to fetch
                "weights": Out(data.ArrayLayout(design.types.weight.bits, design.columns)),
                "weight_row": Out(design.rows),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, load = self._design, self.load.payload
        rows = self._fetch_rows(m)
        row = Signal(range(design.rows))
        writes = named(m, self.load.valid & ~self.waiting & rows.valid)
        is_last = named(m, row == load.last_row[: len(row)])
        uses_up = named(m, writes & (is_last | ~load.diagonal))
        with m.If(writes):
            m.d.sync += row.eq(stepped(row) & (~is_last).replicate(len(row)))
        m.d.comb += [
            self.load.ready.eq(writes & is_last),
            self.waiting.eq(flag(m, self.load.ready, self.taken)),
            self.starved.eq(~rows.valid),
            rows.ready.eq(uses_up),
        ]

        s1_weights = list(delay(m, rows.payload))
        if design.nibbles:
            is_high = Signal()
            has_more = named(m, load.nibbles & ~is_high & ~(is_last & load.ends_fetch))
            m.d.comb += rows.ready.eq(uses_up & ~has_more)
            m.d.sync += is_high.eq(uses_up & has_more | ~uses_up & is_high)
            s1_nibbles, s1_high = delay(m, load.nibbles), delay(m, is_high)
            s1_weights = [
                Mux(s1_nibbles, widened(Mux(s1_high, it[4:], it[:4])), it) for it in s1_weights
            ]

        s1_row = delay(m, Cat(writes & (row == it) for it in range(design.rows)), reset=True)
        s1_diagonal, absent = delay(m, load.diagonal), ABSENT if design.dtype.is_floating else 0
        kept = [
            Mux(s1_diagonal & ~s1_row.bit_select(column, 1).any(), absent, weight)
            for column, weight in enumerate(s1_weights)
        ]
        m.d.comb += [
            self.weights.eq(delay(m, Cat(kept), self._latency - 1)),
            self.weight_row.eq(delay(m, s1_row, self._latency - 1)),
        ]
        return m

    def _fetch_rows(self, m: Module) -> Any:
        m.submodules.fetches = fetches = Queue(FETCH, 4)
        m.submodules.reader = reader = Reader(self._design.port)
        m.submodules.rows = rows = Queue(self.weights.shape(), WEIGHT_BUFFER_ROWS)
        wiring.connect(m, wiring.flipped(self.fetch), fetches.i)
        wiring.connect(m, wiring.flipped(self.bus), reader.bus)
        fetch = fetches.o.payload
        m.d.comb += [
            *request_run(reader.region.payload, fetch.address, fetch.size),
            reader.region.valid.eq(fetches.o.valid),
            fetches.o.ready.eq(reader.region.ready),
            self.runs_low.eq(fetches.o.valid & at_most(rows.level, LOW_WEIGHT_ROWS - 1)),
        ]

        # A row that is on its way to the queue always has a place, so no stage here can stall.
        beats, port = self._design.weight_row_beats, self._design.port
        has_room = delay(m, at_most(rows.level, WEIGHT_BUFFER_ROWS - _ROWS_ON_THEIR_WAY))
        takes = named(m, reader.o.available[-1] & has_room)
        earlier, turn = Signal(port.beat_bits * (beats - 1), reset_less=True), Signal(beats, init=1)
        s1_takes, s1_beat = delay(m, takes, reset=True), delay(m, reader.o.data)
        m.d.comb += [
            reader.o.take.eq(Mux(takes, port.beat_bytes, 0)),
            rows.i.valid.eq(s1_takes & turn[-1]),
        ]
        m.d.comb += rows.i.payload.eq(Cat(earlier, s1_beat))
        with m.If(s1_takes):
            m.d.sync += [
                earlier.eq(Cat(earlier, s1_beat)[port.beat_bits :]),
                turn.eq(turn.rotate_left(1)),
            ]
        return rows.o
