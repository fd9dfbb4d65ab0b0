"""Runs an update's outer loops, and tells the other blocks what each pass needs."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.gemm.parameters import LARGEST_SIDE, GemmParameters
from cotune_hw.gemm.registers import CHANNEL_BITS, COUNT_BITS, LOOPS, SIZE_BITS, SWEEP
from cotune_hw.slot.epilogue import TALLY_BITS
from cotune_hw.slot.fork import fork
from cotune_hw.slot.pipeline import minimum

SIDE = range(LARGEST_SIDE + 1)

# Where an update's input lies in the scratchpad, once that many `loads` are done.
PLACE = data.StructLayout({"start": SIZE_BITS, "end": SIZE_BITS + 1, "loads": TALLY_BITS})

UPDATE = data.StructLayout(
    {"loops": LOOPS, "sweep": SWEEP, "place": PLACE, "fresh": 1, "constants": TALLY_BITS}
)
PASS = data.StructLayout(
    {
        "sweep": SWEEP,
        "place": PLACE,
        "row_address": SIZE_BITS,
        "x": LOOPS["first_x"].shape,
        "y": LOOPS["first_y"].shape,
        "width": SIDE,  # the array rows in use
        "new_weights": 1,
        "first": 1,
        "last": 1,
        "frees_input": 1,
    }
)
WEIGHT_LOAD = data.StructLayout({"rows": SIDE, "diagonal": 1})

# Up to `columns` finished channels of every pixel of a tile.
STRIPE = data.StructLayout(
    {
        "last_row": COUNT_BITS,
        "last_column": COUNT_BITS,
        "width": SIDE,
        "channels": CHANNEL_BITS,
        "first_entry": LOOPS["first_entry"].shape,
        "output_items": SIZE_BITS,
        "constants": TALLY_BITS,
        "first": 1,
        "last": 1,
    }
)


class PassWalker(wiring.Component):
    """Gives a pass a cycle, with up to 3 cycles between stripes.

    It runs ahead of the array as far as the three queues behind it allow.
    """

    update: In(stream.Signature(UPDATE))
    passes: Out(stream.Signature(PASS))
    weight_loads: Out(stream.Signature(WEIGHT_LOAD))
    stripes: Out(stream.Signature(STRIPE))

    def __init__(self, design: GemmParameters) -> None:
        self._design = design
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows, columns = self._design.rows, self._design.columns
        update, loops = self.update.payload, self.update.payload.loops
        current, stripe = self.passes.payload, self.stripes.payload

        channels_left, group_left = Signal(CHANNEL_BITS), Signal(CHANNEL_BITS)
        taps_y_left, taps_x_left = Signal(COUNT_BITS), Signal(COUNT_BITS)
        items_left = Signal(SIZE_BITS)
        group_x, run_x, x = (Signal.like(loops.first_x) for _ in range(3))
        y, row_address = Signal.like(loops.first_y), Signal(SIZE_BITS)
        first_stripe, first_pass = Signal(), Signal()

        ends_run, ends_row, ends_taps = items_left <= rows, taps_x_left == 1, taps_y_left == 1
        ends_stripe = ends_run & ends_row & ends_taps
        last_stripe = Signal()
        m.d.comb += [
            current.sweep.eq(update.sweep),
            current.place.eq(update.place),
            current.row_address.eq(row_address),
            current.x.eq(x),
            current.y.eq(y),
            current.width.eq(minimum(items_left, rows)),
            current.new_weights.eq(~loops.uniform | first_stripe & first_pass),
            current.first.eq(first_pass & update.fresh),
            current.last.eq(ends_stripe & loops.last_update),
            current.frees_input.eq(ends_stripe & last_stripe & ~loops.keep_input),
            self.weight_loads.payload.rows.eq(current.width),
            self.weight_loads.payload.diagonal.eq(loops.diagonal),
            stripe.last_row.eq(update.sweep.last_row),
            stripe.last_column.eq(update.sweep.last_column),
            stripe.width.eq(minimum(group_left, columns)),
            stripe.channels.eq(loops.channels),
            stripe.first_entry.eq(loops.first_entry),
            stripe.output_items.eq(loops.output_items),
            stripe.constants.eq(update.constants),
            stripe.first.eq(first_stripe),
            stripe.last.eq((channels_left == 0) & (group_left <= columns)),
        ]

        def start_run(start: Any) -> None:
            m.d.sync += [run_x.eq(start), x.eq(start), items_left.eq(loops.run_items)]

        def start_kernel_row() -> None:
            start_run(group_x)
            m.d.sync += taps_x_left.eq(loops.taps_x)

        offers = Signal()
        passed = fork(m, offers, (self.passes, 1), (self.weight_loads, current.new_weights))
        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.sync += [
                    channels_left.eq(loops.channels),
                    group_x.eq(loops.first_x),
                    first_stripe.eq(1),
                ]
                with m.If(self.update.valid):
                    m.next = "group"
            with m.State("group"):
                is_last = channels_left <= loops.group_channels
                m.d.sync += [
                    group_left.eq(Mux(is_last, channels_left, loops.group_channels)),
                    channels_left.eq(Mux(is_last, 0, channels_left - loops.group_channels)),
                ]
                m.next = "stripe"
            with m.State("stripe"):
                start_kernel_row()
                m.d.sync += [
                    taps_y_left.eq(loops.taps_y),
                    y.eq(loops.first_y),
                    row_address.eq(update.place.start + loops.first_y_items),
                    first_pass.eq(1),
                    last_stripe.eq(stripe.last),
                ]
                m.d.comb += self.stripes.valid.eq(loops.last_update)
                with m.If(self.stripes.ready | ~loops.last_update):
                    m.d.sync += group_left.eq(Mux(group_left <= columns, 0, group_left - columns))
                    m.next = "passes"
            with m.State("passes"), m.If(passed):
                m.d.sync += first_pass.eq(0)
                with m.If(~ends_run):
                    m.d.sync += [x.eq(x + rows), items_left.eq(items_left - rows)]
                with m.Elif(~ends_row):
                    start_run(run_x + loops.tap_x_step)
                    m.d.sync += taps_x_left.eq(taps_x_left - 1)
                with m.Elif(~ends_taps):
                    start_kernel_row()
                    m.d.sync += [
                        taps_y_left.eq(taps_y_left - 1),
                        y.eq(y + loops.tap_y_step),
                        row_address.eq(row_address + loops.tap_y_step_items),
                    ]
                with m.Else():
                    m.d.sync += first_stripe.eq(0)
                    with m.If(last_stripe):
                        m.d.comb += self.update.ready.eq(1)
                        m.next = "idle"
                    with m.Elif(group_left != 0):
                        m.next = "stripe"
                    with m.Else():
                        m.d.sync += group_x.eq(group_x + loops.group_step)
                        m.next = "group"
        m.d.comb += offers.eq(fsm.ongoing("passes"))
        return m
