"""Turns a stream of bytes into the windows that a pass keeps."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.dma import byte_source
from cotune_hw.slot.pipeline import delay, minimum, named, valid_only
from cotune_hw.stencil.loops import loop, progression
from cotune_hw.stencil.parameters import StencilParameters
from cotune_hw.stencil.registers import SCAN

_POSITION = signed(17)


def window_layout(design: StencilParameters) -> data.StructLayout:
    """The taps, and which of their rows and columns lie inside the box."""
    taps = data.ArrayLayout(design.lanes * design.types.input.bits, design.taps)
    return data.StructLayout({"taps": taps, "rows": design.window, "columns": design.window})


class Scanner(wiring.Component):
    """Moves the window on by one beat a cycle, with a latency of 3 cycles.

    Passes are 2 cycles apart. It stalls for bytes, and rather than have more than `design.depth`
    windows out that have not been `dropped`.
    """

    def __init__(self, design: StencilParameters) -> None:
        self._design = design
        super().__init__(
            {
                "job": In(stream.Signature(SCAN)),
                "source": In(byte_source(design.port)),
                "windows": Out(valid_only(window_layout(design))),
                "dropped": In(range(design.depth + 1)),
                "waits_for_memory": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design, scan = self._design, self.job.payload
        # What to do with one beat. `y` and `x` are where tap 0 lies, if its window is kept.
        plan = {"size_bytes": len(self.source.take), "kept": 1, "last": 1}
        layout = data.StructLayout(plan | {"y": _POSITION, "x": _POSITION})
        beat, beat_valid = Signal(layout), Signal()
        windows_out = Signal(range(design.depth + 1))
        has_bytes = named(m, beat.size_bytes <= self.source.available)
        moves = named(m, beat_valid & has_bytes & ~(beat.kept & windows_out[-1]))
        plans = named(m, self.job.valid & (~beat_valid | moves & ~beat.last))
        ends = named(m, moves & beat.last)
        m.d.comb += [
            self.source.take.eq(Mux(moves, beat.size_bytes, 0)),
            self.job.ready.eq(ends),
            self.waits_for_memory.eq(beat_valid & ~has_bytes),
        ]
        keeps = named(m, moves & beat.kept)
        m.d.sync += windows_out.eq(named(m, windows_out - self.dropped) + keeps)
        with m.If(plans | moves):
            m.d.sync += beat_valid.eq(plans)

        restart = named(m, ~self.job.valid | beat_valid & beat.last)
        drained = self._plan_input(m, beat, plans, restart)
        finished = self._plan_windows(m, beat, plans, restart)
        with m.If(plans):
            m.d.sync += beat.last.eq(drained & finished)

        window = self.windows.payload
        column = self._column(m, moves, ends)
        m.d.comb += [
            window.taps.eq(self._taps(m, column, moves, ends)),
            window.rows.eq(delay(m, self._inside(m, scan.y, beat.y), 2)),
            window.columns.eq(delay(m, self._inside(m, scan.x, beat.x), 2)),
            self.windows.valid.eq(delay(m, keeps, 2, reset=True)),
        ]
        return m

    def _plan_input(self, m: Module, beat: Any, step: Value, restart: Value) -> Value:
        """Decides each beat's size. Returns whether the box has been passed."""
        scan = self.job.payload
        beat_bytes = self._design.lanes * self._design.types.input.size_bytes
        beats = loop(m, scan.pixel_beats, step, restart)
        pixels = loop(m, scan.pitch, beats.ends, restart)
        rows = progression(m, len(scan.y.size) + 1, pixels.ends, restart)
        taken = progression(m, len(scan.pixel_bytes) + 1, step, restart | beats.ends, beat_bytes)
        left, y = named(m, scan.pixel_bytes - taken), named(m, rows - scan.lead_rows)
        drained = named(m, y >= scan.y.size)
        inside = ~y[-1] & ~drained & (pixels.turn <= scan.x.size) & ~left[-1]
        with m.If(step):
            m.d.sync += beat.size_bytes.eq(Mux(inside, minimum(left[:-1], beat_bytes), 0))
        return drained

    def _plan_windows(self, m: Module, beat: Any, step: Value, restart: Value) -> Value:
        """Decides which windows are kept. Returns whether all of them are, with this beat."""
        scan = self.job.payload
        started, finished = Signal(), Signal()
        next_gap = Signal.like(scan.gaps.row)
        gap = loop(m, named(m, Mux(started, next_gap, scan.gaps.first)), step & ~finished, restart)
        windows = loop(m, scan.windows, gap.ends)
        columns = loop(m, scan.x.outputs, windows.ends)
        rows = loop(m, scan.y.outputs, columns.ends)
        x = progression(m, len(scan.x.first), windows.ends, columns.ends, scan.x.stride)
        y = progression(m, len(scan.y.first), columns.ends, rows.ends, scan.y.stride)
        with m.If(gap.ends):
            pixel_gap = Mux(columns.last, scan.gaps.row, scan.gaps.pixel)
            m.d.sync += [started.eq(1), finished.eq(rows.ends)]
            m.d.sync += next_gap.eq(Mux(windows.last, pixel_gap, scan.gaps.window))
        with m.If(restart):
            m.d.sync += [started.eq(0), finished.eq(0)]
        with m.If(step):
            m.d.sync += beat.kept.eq(gap.last & ~finished)
            m.d.sync += [beat.y.eq(scan.y.first + y), beat.x.eq(scan.x.first + x)]
        return finished | rows.ends

    def _inside(self, m: Module, axis: Any, newest: Value) -> Value:
        """Which taps along one axis lie inside the box."""
        inside = []
        for tap in range(self._design.window):
            shifted = (axis.dilation << bit for bit in range(tap.bit_length()) if tap >> bit & 1)
            position = named(m, newest - delay(m, sum(shifted, Const(0))))
            inside.append(~position[-1] & (position[:-1] < axis.size) | ~self.job.payload.masks)
        return Cat(inside)

    def _column(self, m: Module, moves: Value, ends: Value) -> Value:
        """The beat and those above it, 2 cycles after it `moves`."""
        design = self._design
        beat_bits = design.lanes * design.types.input.bits
        s1_beat = delay(m, self.source.data[:beat_bits])
        if design.window == 1:
            return delay(m, s1_beat)
        m.submodules.lines = lines = Memory(
            shape=beat_bits * (design.window - 1), depth=design.row_beats, init=[]
        )
        write, read = lines.write_port(), lines.read_port()
        place = _ring(m, len(read.addr), self.job.payload.line_beats, moves, ends)
        s1_column = Cat(s1_beat, read.data)
        m.d.comb += [
            read.addr.eq(place),
            write.addr.eq(delay(m, place)),
            write.data.eq(s1_column),
            write.en.eq(delay(m, moves, reset=True)),
        ]
        return delay(m, s1_column)

    def _taps(self, m: Module, s2_column: Value, moves: Value, ends: Value) -> Value:
        """The column and those to its left, row by row."""
        design = self._design
        if design.window == 1:
            return s2_column
        m.submodules.columns = columns = Memory(
            shape=len(s2_column) * (design.window - 1), depth=design.column, init=[]
        )
        write, read = columns.write_port(), columns.read_port(domain="comb")
        place = _ring(m, len(read.addr), self.job.payload.column_beats, moves, ends)
        by_column = named(m, Cat(s2_column, read.data))
        m.d.comb += [
            read.addr.eq(delay(m, place, 2)),
            write.addr.eq(read.addr),
            write.data.eq(by_column),
            write.en.eq(delay(m, moves, 2, reset=True)),
        ]
        side, beat_bits = design.window, design.lanes * design.types.input.bits
        return Cat(
            by_column.word_select(column * side + row, beat_bits)
            for row in range(side)
            for column in range(side)
        )


def _ring(m: Module, address_bits: int, length: Value, step: Value, restart: Value) -> Value:
    """The address that makes a memory a delay of `length` steps."""
    place = Signal(address_bits)
    following = named(m, place + 1)
    with m.If(step):
        m.d.sync += place.eq(Mux(restart | (following == length), 0, following))
    return place
