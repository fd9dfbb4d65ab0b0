"""A ring of weight words that fills ahead of the passes that use it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.dma import Reader
from cotune_hw.slot.pipeline import Queue, delay, fires, named
from cotune_hw.slot.region import request_run
from cotune_hw.stencil.loops import loop
from cotune_hw.stencil.parameters import StencilParameters
from cotune_hw.stencil.registers import LOAD

WEIGHTS_JOB = data.StructLayout({"address": 32, "load": LOAD})


class WeightBuffer(wiring.Component):
    """Loads a beat a cycle while there is room, and reads a word a cycle with a latency of 1.

    `index` and `level` count from the oldest word that has not been `freed`.
    """

    def __init__(self, design: StencilParameters) -> None:
        self._design = design
        super().__init__(
            {
                "job": In(stream.Signature(WEIGHTS_JOB)),
                "bus": Out(design.port.read),
                "level": Out(range(design.weights + 1)),
                "freed": In(range(design.weights + 1)),
                "index": In(range(design.weights)),
                "word": Out(design.multipliers * design.types.weight.bits),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, port, job = self._design, self._design.port, self.job.payload
        m.submodules.reader = reader = Reader(port)
        wiring.connect(m, wiring.flipped(self.bus), reader.bus)
        # The next load is requested while this one is still being written.
        m.submodules.requested = requested = Queue(LOAD, 4)
        m.d.comb += [
            *request_run(reader.region.payload, job.address, job.load.size_bytes),
            requested.i.payload.eq(job.load),
            requested.i.valid.eq(self.job.valid & ~reader.region.valid),
            self.job.ready.eq(reader.region.ready),
        ]
        with m.If(fires(requested.i) | reader.region.ready):
            m.d.sync += reader.region.valid.eq(~reader.region.ready)

        claimed = Signal.like(self.level)
        takes = named(m, (reader.o.available == port.beat_bytes) & ~claimed[-1])
        load = requested.o.payload
        beats = loop(m, load.word_beats, takes)
        whole = loop(m, load.size_bytes[port.lane_bits :], takes)
        m.d.comb += [
            reader.o.take.eq(Mux(takes, port.beat_bytes, 0)),
            requested.o.ready.eq(whole.ends),
        ]

        s1_completes = delay(m, beats.ends, reset=True)
        oldest, newest = Signal.like(self.index), Signal.like(self.index)
        m.d.sync += [
            claimed.eq(named(m, claimed - self.freed) + beats.ends),
            self.level.eq(named(m, self.level - self.freed) + s1_completes),
            oldest.eq(oldest + self.freed),
            newest.eq(newest + s1_completes),
        ]

        word_beats, beat_bits = design.word_beats(design.filters), port.beat_bits
        m.submodules.words = words = Memory(
            shape=word_beats * beat_bits, depth=design.weights, init=[]
        )
        write, read = words.write_port(granularity=beat_bits), words.read_port()
        chosen = Cat(takes & (beats.turn == beat + 1) for beat in range(word_beats))
        m.d.comb += [
            write.addr.eq(newest),
            write.data.eq(delay(m, reader.o.data).replicate(word_beats)),
            write.en.eq(delay(m, chosen, reset=True)),
            read.addr.eq(oldest + self.index),
            self.word.eq(read.data),
        ]
        return m
