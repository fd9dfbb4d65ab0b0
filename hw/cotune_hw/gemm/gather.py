"""Gathers convolution patches from the scratchpad, so that nobody runs im2col."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.gemm.accumulator import PIXEL, pass_spacing
from cotune_hw.gemm.parameters import GemmParameters
from cotune_hw.gemm.passes import PASS
from cotune_hw.gemm.registers import COUNT_BITS, SIZE_BITS
from cotune_hw.slot.dma import low_bits
from cotune_hw.slot.epilogue import TALLY_BITS
from cotune_hw.slot.floating.number import NEGATIVE_INFINITY
from cotune_hw.slot.pipeline import delay, named, valid_only


class PatchGatherer(wiring.Component):
    """For each pass, gives a slice of every pixel's patch: a pixel a cycle, with no gap between.

    A pass starts once its input is loaded and its weights wait in the array. A last pass also
    stalls while the result queue has no place. `pixel` and `takes_weights` are high in the cycle
    of issue; `inputs` follow `LATENCY` cycles later, with padding filled in and spare rows zero.
    """

    LATENCY = 4

    def __init__(self, design: GemmParameters) -> None:
        self._design = design
        super().__init__(
            {
                "passes": In(stream.Signature(PASS)),
                "loads_done": In(TALLY_BITS),
                "weights_wait": In(1),
                "result_taken": In(1),
                "address": Out(SIZE_BITS),
                "data": In(design.types.input.bits * design.rows),
                "freed": Out(SIZE_BITS + 1),
                "takes_weights": Out(1),
                "pixel": Out(valid_only(PIXEL)),
                "inputs": Out(data.ArrayLayout(design.types.input.bits, design.rows)),
                "lacks_input": Out(1),
                "lacks_weights": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        current, sweep = self.passes.payload, self.passes.payload.sweep
        column, row, y_offset = (Signal(COUNT_BITS) for _ in range(3))
        x_offset, row_offset = Signal(SIZE_BITS), Signal(SIZE_BITS)
        starts = Signal(init=1)
        issues = self._decide_issue(m, starts)

        with m.If(issues):
            m.d.sync += [starts.eq(0), column.eq(column + 1), x_offset.eq(x_offset + sweep.x_step)]
            with m.If(column == sweep.last_column):
                m.d.sync += [
                    column.eq(0),
                    x_offset.eq(0),
                    row.eq(row + 1),
                    y_offset.eq(y_offset + sweep.y_step),
                    row_offset.eq(row_offset + sweep.y_step_items),
                ]
                with m.If(row == sweep.last_row):
                    m.d.comb += self.passes.ready.eq(1)
                    m.d.sync += [starts.eq(1), row.eq(0), y_offset.eq(0), row_offset.eq(0)]
                    with m.If(current.frees_input):
                        m.d.sync += self.freed.eq(current.place.end)

        x = named(m, current.x + x_offset)
        m.d.comb += self.address.eq(delay(m, current.row_address + row_offset + x))
        self._mask(m, delay(m, x), delay(m, current.y + y_offset))
        return m

    def _decide_issue(self, m: Module, starts: Signal) -> Value:
        current, sweep, pixel = self.passes.payload, self.passes.payload.sweep, self.pixel.payload
        free_results = Signal(range(self._design.accumulator + 1), init=self._design.accumulator)
        recent_starts = Signal(pass_spacing(self._design.dtype, alone=False) - 1)
        m.d.comb += [
            pixel.starts_pass.eq(starts),
            pixel.first_pass.eq(current.first),
            pixel.last_pass.eq(current.last),
            pixel.alone.eq((sweep.last_row == 0) & (sweep.last_column == 0)),
            pixel.maximum.eq(sweep.maximum),
        ]
        with m.If(self.passes.valid & starts):
            m.d.comb += [
                self.lacks_input.eq((self.loads_done - current.place.loads)[TALLY_BITS - 1]),
                self.lacks_weights.eq(current.new_weights & ~self.weights_wait),
            ]
        too_recent_alone = recent_starts[: pass_spacing(self._design.dtype, alone=True) - 1]
        too_soon = starts & Mux(pixel.alone, too_recent_alone.any(), recent_starts.any())
        lacks_place = current.last & (free_results == 0)
        stalls = self.lacks_input | self.lacks_weights | too_soon | lacks_place
        issues = self.pixel.valid
        m.d.comb += issues.eq(self.passes.valid & ~stalls)
        m.d.comb += self.takes_weights.eq(issues & starts & current.new_weights)
        m.d.sync += recent_starts.eq(recent_starts << 1 | issues & starts)
        with m.If((issues & current.last) != self.result_taken):
            m.d.sync += free_results.eq(free_results + Mux(self.result_taken, 1, -1))
        return issues

    def _mask(self, m: Module, s1_x: Value, s1_y: Value) -> None:
        rows = self._design.rows
        current, sweep = self.passes.payload, self.passes.payload.sweep

        def lanes_below(limit: Value) -> Value:
            bits = rows.bit_length()
            beyond = limit[bits:].any().replicate(rows)
            return Mux(limit[-1], 0, beyond | low_bits(limit[:bits], rows))

        s2_row_inside = delay(m, (s1_y >= 0) & (s1_y < delay(m, sweep.rows)))
        s2_left, s2_right = delay(m, -s1_x), delay(m, delay(m, sweep.row_items) - s1_x)
        s3_inside = delay(m, Mux(s2_row_inside, lanes_below(s2_right) & ~lanes_below(s2_left), 0))
        s3_used = delay(m, low_bits(delay(m, current.width, 2), rows))
        if self._design.dtype.is_floating:
            s3_pad = Mux(delay(m, sweep.maximum, 3), NEGATIVE_INFINITY, 0)
        else:
            s3_pad = delay(m, sweep.pad, 3)
        for lane in range(rows):
            value = Mux(s3_inside[lane], self.data.word_select(lane, len(self.inputs[0])), s3_pad)
            m.d.comb += self.inputs[lane].eq(delay(m, Mux(s3_used[lane], value, 0)))
