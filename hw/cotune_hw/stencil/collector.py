"""Narrows results to the epilogue's width, and adds up the passes of a tile."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.constants import ENTRIES
from cotune_hw.slot.pipeline import delay, minimum, named, valid_only
from cotune_hw.stencil.arithmetic import arithmetic_of
from cotune_hw.stencil.datapath import result_layout
from cotune_hw.stencil.loops import loop, progression
from cotune_hw.stencil.parameters import StencilParameters
from cotune_hw.stencil.registers import COMPUTE


def chunk_layout(design: StencilParameters) -> data.StructLayout:
    """`count` sums that use the epilogue's constants at `entry`. `last` ends a tile."""
    sums = data.ArrayLayout(design.types.accumulator.bits, design.epilogue)
    return data.StructLayout({"sums": sums, "entry": range(ENTRIES), "count": 4, "last": 1})


def collector_latency(design: StencilParameters) -> int:
    return 3 + arithmetic_of(design).add_latency if design.partials else 1


class Collector(wiring.Component):
    """Gives `design.epilogue` sums a cycle, in a tile's last pass, and cannot stall.

    Results must be far enough apart for that. Latency is `collector_latency`. `job` must hold
    still until `done`, which is high with a pass's last sums.
    """

    def __init__(self, design: StencilParameters) -> None:
        self._design, self._sum_bits = design, design.types.accumulator.bits
        super().__init__(
            {
                "job": In(COMPUTE),
                "results": In(valid_only(result_layout(design))),
                "chunks": Out(valid_only(chunk_layout(design))),
                "done": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        width, job = self._design.epilogue, self.job
        held = Signal.like(self.results.payload, reset_less=True)
        left = Signal.like(held.count)
        with m.If(self.results.valid):
            m.d.sync += [held.eq(self.results.payload), left.eq(self.results.payload.count)]
        with m.Else():
            m.d.sync += left.eq(left - minimum(left, width))
            m.d.sync += held.sums.eq(held.sums.as_value().shift_right(self._sum_bits * width))

        valid = named(m, left != 0)
        ends_pixel = named(m, valid & held.ends_pixel & (left <= width))
        ends_pass = loop(m, job.pixels, ends_pixel).ends
        entry = job.first_entry + progression(m, len(job.first_entry), valid, ends_pixel)
        sums = Signal(self._sum_bits * width)
        m.d.comb += sums.eq(held.sums)

        latency = collector_latency(self._design) - 1
        chunk = self.chunks.payload
        m.d.comb += [
            chunk.sums.eq(self._add_partials(m, sums, valid, ends_pass) if latency else sums),
            chunk.entry.eq(delay(m, entry, latency)),
            chunk.count.eq(delay(m, minimum(left, width), latency)),
            self.done.eq(delay(m, ends_pass, latency, reset=True)),
            chunk.last.eq(self.done),
            self.chunks.valid.eq(delay(m, valid & job.last_pass, latency, reset=True)),
        ]
        return m

    def _add_partials(self, m: Module, sums: Value, valid: Value, ends_pass: Value) -> Value:
        """Combines the sums with those that the previous pass left in their place."""
        design, job, bits = self._design, self.job, self._sum_bits
        arithmetic = arithmetic_of(design)
        m.submodules.partials = memory = Memory(shape=len(sums), depth=design.partials, init=[])
        write, read = memory.write_port(), memory.read_port()
        s2_sums, s2_partials = delay(m, sums, 2), delay(m, Mux(job.first_pass, 0, read.data))
        for lane in range(design.epilogue):
            new, old = s2_sums.word_select(lane, bits), s2_partials.word_select(lane, bits)
            word = arithmetic.add(m, new, old)
            if design.pool:
                larger = arithmetic.larger(m, new, Mux(job.first_pass, new, old))
                word = Mux(job.maximum, delay(m, larger, arithmetic.add_latency), word)
            m.d.comb += write.data.word_select(lane, bits).eq(word)
        latency = 2 + arithmetic.add_latency
        m.d.comb += [
            read.addr.eq(progression(m, len(read.addr), valid, ends_pass)),
            write.addr.eq(delay(m, read.addr, latency)),
            write.en.eq(delay(m, valid, latency, reset=True)),
        ]
        return write.data
