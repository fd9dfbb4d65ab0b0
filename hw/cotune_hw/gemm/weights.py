"""Streams weights from main memory into the array."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.gemm.parameters import WEIGHT_BUFFER_ROWS, GemmParameters
from cotune_hw.gemm.passes import WEIGHT_LOAD
from cotune_hw.gemm.registers import REGISTERS
from cotune_hw.slot.dma import Reader
from cotune_hw.slot.floating.dot import ABSENT
from cotune_hw.slot.pipeline import Queue, delay, fires
from cotune_hw.slot.region import request_run

_LOW_ROWS = 64  # last longer than a read takes

FETCH = data.StructLayout({"address": 32, "size": REGISTERS["weights_bytes"].shape})


class WeightFeeder(wiring.Component):
    """Fetches as far ahead as its buffer allows, into later steps too: weights are constant.

    It writes a pass's weights into the array at a row a cycle, starting in the cycle after the
    last ones were `taken`, and then raises `waiting`. Rows reach the array `latency` cycles later.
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
        rows = self._fetch_rows(m)
        load = self.load.payload
        row = Signal(range(self._design.rows))
        writes = Signal()
        m.d.comb += [
            writes.eq(self.load.valid & ~self.waiting & rows.valid),
            self.starved.eq(~rows.valid),
        ]
        with m.If(self.taken):
            m.d.sync += self.waiting.eq(0)
        with m.If(writes):
            m.d.comb += rows.ready.eq(~load.diagonal)
            m.d.sync += row.eq(row + 1)
            with m.If(row + 1 == load.rows):
                m.d.comb += [rows.ready.eq(1), self.load.ready.eq(1)]
                m.d.sync += [row.eq(0), self.waiting.eq(1)]

        s1_row = delay(m, Mux(writes, 1 << row, 0)[: self._design.rows], reset=True)
        s1_weights, s1_diagonal = delay(m, rows.payload), delay(m, load.diagonal)
        absent = ABSENT if self._design.dtype.is_floating else 0
        kept = [
            Mux(s1_diagonal & ~s1_row.bit_select(column, 1).any(), absent, s1_weights[column])
            for column in range(self._design.columns)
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
            self.runs_low.eq(fetches.o.valid & (rows.level < _LOW_ROWS)),
        ]

        beats, port = self._design.weight_row_beats, self._design.port
        gathered, beat = Signal(port.beat_bits * beats, reset_less=True), Signal(range(beats))
        m.d.comb += rows.i.payload.eq(gathered)
        with m.If(fires(rows.i)):
            m.d.sync += rows.i.valid.eq(0)
        with m.If((reader.o.available == port.beat_bytes) & (~rows.i.valid | rows.i.ready)):
            m.d.comb += reader.o.take.eq(port.beat_bytes)
            m.d.sync += [
                gathered.eq(Cat(gathered[port.beat_bits :], reader.o.data)),
                beat.eq(Mux(beat == beats - 1, 0, beat + 1)),
                rows.i.valid.eq(beat == beats - 1),
            ]
        return rows.o
