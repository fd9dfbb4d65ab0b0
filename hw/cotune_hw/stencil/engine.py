"""Pairs buffered windows with weight words, one pair a cycle."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.pipeline import delay, minimum, named, valid_only
from cotune_hw.stencil.collector import Collector, chunk_layout, collector_latency
from cotune_hw.stencil.datapath import TERM, Datapath, datapath_latency
from cotune_hw.stencil.loops import loop, progression
from cotune_hw.stencil.parameters import StencilParameters
from cotune_hw.stencil.registers import COMPUTE
from cotune_hw.stencil.scanner import window_layout


def engine_latency(design: StencilParameters, *, lanewise: bool) -> int:
    """From a result's last term to its first chunk."""
    return 1 + datapath_latency(design, lanewise=lanewise) + collector_latency(design)


class Engine(wiring.Component):
    """Runs the loops of `COMPUTE` over a ring of `design.depth` windows.

    Starts a term each cycle in which its window and its word have arrived and there is `room`,
    but finishes results no faster than the epilogue takes them. It takes a job when that has
    drained, `engine_latency` after its last term.
    """

    def __init__(self, design: StencilParameters) -> None:
        self._design = design
        super().__init__(
            {
                "job": In(stream.Signature(COMPUTE)),
                "windows": In(valid_only(window_layout(design))),
                "dropped": Out(range(design.depth + 1)),
                "words": In(range(design.weights + 1)),
                "freed": Out(range(design.weights + 1)),
                "word_index": Out(range(design.weights)),
                "word": In(design.multipliers * design.types.weight.bits),
                "room": In(1),
                "chunks": Out(valid_only(chunk_layout(design))),
                "computes": Out(1),
                "waits_for_weights": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, job = self._design, self.job.payload
        m.submodules.datapath = datapath = Datapath(design)
        m.submodules.collector = collector = Collector(design)
        wiring.connect(m, datapath.results, collector.results)
        wiring.connect(m, collector.chunks, wiring.flipped(self.chunks))

        starts, draining = Signal(), Signal()
        phases = loop(m, job.phases, starts)
        terms = loop(m, job.terms, phases.ends)
        results = loop(m, job.results, terms.ends)
        repeats = loop(m, job.repeats, terms.ends, results.ends)
        pixels = loop(m, job.pixels, results.ends)
        rewinds = results.ends | terms.ends & job.shares_words
        word_index = progression(m, len(self.word_index), starts, rewinds)
        drops = delay(m, repeats.ends | results.ends, reset=True)
        window, has_window = self._buffer(m, terms.turn, repeats.ends | results.ends)

        count = Mux(results.last, job.last_count, Mux(job.lanewise, design.lanes, design.filters))
        finishes = named(m, phases.last & terms.last)
        unsent = Signal.like(job.last_count)
        m.d.sync += unsent.eq(Mux(terms.ends, count, unsent - minimum(unsent, design.epilogue)))
        paced = named(m, finishes & (unsent > design.epilogue))
        active = named(m, self.job.valid & ~draining)
        has_word = named(m, word_index < self.words)
        m.d.comb += starts.eq(active & self.room & has_window & has_word & ~paced)
        m.d.sync += draining.eq(pixels.ends | draining & ~collector.done)

        term = Signal(TERM)
        m.d.comb += [
            term.valid.eq(starts),
            term.first.eq((phases.turn == 1) & (terms.turn == 1)),
            term.count.eq(Mux(terms.ends, count, 0)),
            term.ends_pixel.eq(results.last),
            datapath.job.eq(job),
            datapath.term.eq(delay(m, term.as_value(), reset=True)),
            datapath.phase.eq(delay(m, phases.turn - 1)),
            datapath.window.eq(window),
            datapath.weights.eq(self.word),
            collector.job.eq(job),
            self.word_index.eq(word_index),
            self.dropped.eq(Mux(drops, job.terms, 0)),
            self.freed.eq(Mux(delay(m, pixels.ends, reset=True), job.freed_words, 0)),
            self.job.ready.eq(collector.done),
            self.computes.eq(starts | active & paced),
            self.waits_for_weights.eq(active & ~has_word),
        ]
        return m

    def _buffer(self, m: Module, term: Value, drops: Value) -> tuple[Value, Value]:
        """The `term`-th oldest window one cycle later, and whether it has arrived."""
        design, terms = self._design, self.job.payload.terms
        m.submodules.buffer = buffer = Memory(
            shape=window_layout(design).size, depth=design.depth, init=[]
        )
        write, read = buffer.write_port(), buffer.read_port()
        level = Signal(range(design.depth + 1))
        last_dropped = Signal.like(read.addr, init=design.depth - 1)
        arrived = named(m, level + self.windows.valid)
        m.d.comb += [
            write.data.eq(self.windows.payload),
            write.en.eq(self.windows.valid),
            read.addr.eq(last_dropped + term),
        ]
        m.d.sync += write.addr.eq(write.addr + self.windows.valid)
        m.d.sync += level.eq(Mux(drops, arrived - terms, arrived))
        with m.If(drops):
            m.d.sync += last_dropped.eq(last_dropped + terms)
        return read.data, named(m, term <= level)
