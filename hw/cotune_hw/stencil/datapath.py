"""The multipliers and adders between a window and its results."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from cotune_hw.slot.pipeline import delay, named, tree, valid_only
from cotune_hw.stencil.arithmetic import Values, arithmetic_of
from cotune_hw.stencil.parameters import StencilParameters
from cotune_hw.stencil.registers import COMPUTE
from cotune_hw.stencil.scanner import window_layout

# One cycle's work. `count` is the number of sums that it finishes, if any.
TERM = data.StructLayout({"valid": 1, "first": 1, "count": 5, "ends_pixel": 1})


def result_layout(design: StencilParameters) -> data.StructLayout:
    sums = data.ArrayLayout(design.types.accumulator.bits, design.sums)
    return data.StructLayout({"sums": sums, "count": 5, "ends_pixel": 1})


def datapath_latency(design: StencilParameters, *, lanewise: bool) -> int:
    arithmetic = arithmetic_of(design)
    across_lanes = 0 if lanewise else arithmetic.total_latency
    return arithmetic.dot_latency + across_lanes + arithmetic.accumulate_latency


class Datapath(wiring.Component):
    """Multiplies one phase of a window by one weight word each cycle, and cannot stall.

    Latency is `datapath_latency`. `job` must hold still until the pipeline is empty.
    """

    def __init__(self, design: StencilParameters) -> None:
        self._design = design
        self._arithmetic = arithmetic_of(design)
        super().__init__(
            {
                "job": In(COMPUTE),
                "term": In(TERM),
                "phase": In(range(design.fold)),
                "window": In(window_layout(design)),
                "weights": In(design.multipliers * design.types.weight.bits),
                "results": Out(valid_only(result_layout(design))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, arithmetic, lanewise = self._design, self._arithmetic, self.job.lanewise
        lanes = self._items(m)
        dots = [
            arithmetic.dots(m, items, [self._weights(f, lane) for f in range(design.filters)])
            for lane, items in enumerate(lanes)
        ]
        totals = [arithmetic.total(m, sums) for sums in zip(*dots, strict=True)]
        by_lane = [sums[0] for sums in dots]

        term = delay(m, self.term.as_value(), arithmetic.dot_latency, reset=True)
        later = delay(m, Mux(lanewise, 0, term), arithmetic.total_latency, reset=True)
        term = TERM(named(m, Mux(lanewise, term, later)))
        result = self.results.payload
        for index in range(design.sums):
            choices = by_lane[index : index + 1] + totals[index : index + 1]
            value = arithmetic.choose(m, lanewise, choices[0], choices[-1])
            word = arithmetic.accumulate(m, value, term.valid, term.first)
            if design.pool and index < design.lanes:
                word = Mux(self.job.maximum, self._maximum(m, lanes[index], index), word)
            m.d.comb += result.sums[index].eq(word)
        done = TERM(delay(m, term.as_value(), arithmetic.accumulate_latency, reset=True))
        m.d.comb += [
            self.results.valid.eq(done.count != 0),
            result.count.eq(done.count),
            result.ends_pixel.eq(done.ends_pixel),
        ]
        return m

    def _items(self, m: Module) -> list[list[Value]]:
        """Each lane's taps in this phase, with padding in place of what lies outside the box."""
        design, window = self._design, self.window
        padding = named(m, self._arithmetic.pad(self.job).replicate(design.lanes))
        beats = []
        for place in range(design.phase_taps):
            taps = range(place, design.taps, design.phase_taps)
            beat, inside = Signal.like(padding), Signal()
            with m.Switch(self.phase):
                for phase, tap in enumerate(taps):
                    row, column = divmod(tap, design.window)
                    with m.Default() if tap == taps[-1] else m.Case(phase):
                        m.d.comb += beat.eq(window.taps[tap])
                        m.d.comb += inside.eq(window.rows[row] & window.columns[column])
            beats.append(named(m, Mux(inside, beat, padding)))
        return [
            [beat.word_select(lane, design.types.input.bits) for beat in beats]
            for lane in range(design.lanes)
        ]

    def _weights(self, filter_index: int, lane: int) -> list[Value]:
        """A word holds filters, then taps, then lanes."""
        design = self._design
        taps = range(filter_index * design.phase_taps, (filter_index + 1) * design.phase_taps)
        return [
            self.weights.word_select(tap * design.lanes + lane, design.types.weight.bits)
            for tap in taps
        ]

    def _maximum(self, m: Module, items: Values, lane: int) -> Value:
        """The largest of a lane's taps that are in the kernel, as late as its sum would be."""
        arithmetic = self._arithmetic
        candidates = [
            delay(m, Mux(arithmetic.is_absent(weight), arithmetic.lowest, item)[: len(item)])
            for item, weight in zip(items, self._weights(0, lane), strict=True)
        ]
        latency = 1 + ceil_log2(len(items))
        largest = tree(m, candidates, lambda a, b: arithmetic.larger(m, a, b))
        term = delay(m, Cat(self.term.valid, self.term.first), latency)
        running = Signal(arithmetic.lowest.shape(), reset_less=True)
        so_far = Mux(term[1], largest, arithmetic.larger(m, running, largest))
        with m.If(term[0]):
            m.d.sync += running.eq(so_far)
        return delay(m, running, datapath_latency(self._design, lanewise=True) - latency - 1)
