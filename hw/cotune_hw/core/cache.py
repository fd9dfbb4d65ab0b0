"""The cache that serves both instructions and data."""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.bus import PAGE_BYTES, MemoryPort
from cotune_hw.core.config import LINE_BYTES
from cotune_hw.core.ram import block_ram, lut_ram, read_now, write_when
from cotune_hw.core.tags import LINE_BITS, OFFSET_BITS, Tags

PAGE_LINE_BITS = exact_log2(PAGE_BYTES // LINE_BYTES)


class Cache(wiring.Component):
    """One or two ways, one access a cycle, with next-line prefetch.

    `address` is `next_address` one cycle later. The access to it, a `read` or a `write`, is
    done in the first cycle with `ready` high; until then `next_address` should repeat it. A write
    only updates a line that is present: its owner sends it to memory too.

    A line gets its tag when it is asked for, and each beat can be used two cycles after it
    arrives. Two lines can be on their way, and hits go on meanwhile. A miss, or the first read
    of a prefetched line, prefetches the next line of the same page. A read straight after a write
    to the same beat takes one more cycle. Reset and `invalidate` empty the cache at once.
    """

    def __init__(self, size_bytes: int, ways: int, port: MemoryPort, *, writable: bool) -> None:
        self._ways, self._port = ways, port
        self._line_beats = LINE_BYTES // port.beat_bytes
        self._sets = size_bytes // (LINE_BYTES * ways)
        self._set_bits = exact_log2(self._sets)
        self._writable = writable
        super().__init__(
            {
                "next_address": In(32),
                "address": Out(32),
                "read": In(1),
                "read_data": Out(port.beat_bits),  # the beat that holds `address`
                "write": In(1),
                "write_data": In(port.beat_bits),
                "write_strobes": In(port.beat_bytes),
                "ready": Out(1),
                "written": Out(1),  # `write` and `ready`, through less logic
                "invalidate": In(1),
                "idle": Out(1),  # nothing is or will be asked of the bus
                "fill_line": Out(LINE_BITS),  # the next line to be asked for
                "fill_blocked": In(1),  # memory's copy of it is out of date
                "fill_needed": Out(1),  # a read waits for it
                "bus": Out(port.read),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.tags = tags = Tags(self._sets, self._ways)
        m.d.sync += self.address.eq(self.next_address)
        m.d.comb += [
            tags.line.eq(self.address[OFFSET_BITS:]),
            tags.fill_line.eq(self.fill_line),
            tags.invalidate.eq(self.invalidate),
        ]
        arrivals = _Arrivals(self._set_bits + exact_log2(self._ways), self._line_beats)
        m.submodules.arrivals = arrivals
        hit_way = tags.hits[1:]
        m.d.comb += [
            arrivals.expect.eq(tags.allocate),
            arrivals.expected_frame.eq(Cat(self.fill_line[: self._set_bits], tags.fill_way)),
            arrivals.beat_arrives.eq(self.bus.r.valid),
            self.bus.r.ready.eq(1),
        ]
        self._choose_fills(m, tags, arrivals)
        if self._ways > 1:
            self._choose_victims(m, tags)
        just_written = self._store_lines(m, tags, arrivals)

        # Each way is checked on its own, so that only one gate follows the tag comparison.
        set_index = tags.line[: self._set_bits]
        beat = self.address[self._port.lane_bits : OFFSET_BITS]
        awaited = Cat(
            arrivals.awaits(Cat(set_index, C(way, len(hit_way))), beat) for way in range(self._ways)
        )
        readable = (tags.hits & ~awaited).any() & ~just_written
        writable = ~tags.hits.any() | (tags.hits & ~awaited).any() & ~self.bus.r.valid
        m.d.comb += self.written.eq(self.write & writable)
        m.d.comb += self.ready.eq(
            Mux(self.read, readable, writable) if self._writable else readable
        )
        return m

    def _choose_fills(self, m: Module, tags: Tags, arrivals: "_Arrivals") -> None:
        wanted = Signal()
        request = self.bus.ar
        can_ask = ~request.valid & ~arrivals.full & ~self.fill_blocked & ~self.write
        m.d.comb += tags.allocate.eq(wanted & ~tags.fill_present & can_ask)
        settled = wanted & (tags.fill_present | can_ask)

        m.submodules.unread = unread = lut_ram(1, self._sets * self._ways)
        frame = Cat(tags.line[: self._set_bits], tags.hits[1:])
        missed = self.read & ~tags.hits.any()
        first_read = self.read & tags.hits.any() & read_now(m, unread, frame) & ~settled
        unread_frame = Mux(settled, arrivals.expected_frame, frame)
        write_when(m, unread, tags.allocate | first_read, unread_frame, settled & ~self.fill_needed)

        def prefetch_after(line: Value) -> None:
            # The next page may be beyond the end of memory.
            following = line[:PAGE_LINE_BITS] + 1
            m.d.sync += [
                wanted.eq(~following[-1]),
                self.fill_needed.eq(0),
                self.fill_line.eq(Cat(following[:-1], line[PAGE_LINE_BITS:])),
            ]

        with m.If(settled & self.fill_needed):
            prefetch_after(self.fill_line)
        with m.Elif(settled):
            m.d.sync += wanted.eq(0)
        with m.Elif(missed):
            m.d.sync += [wanted.eq(1), self.fill_needed.eq(1), self.fill_line.eq(tags.line)]
        with m.Elif(first_read):
            prefetch_after(tags.line)

        requested_line = Signal(LINE_BITS, reset_less=True)
        with m.If(tags.allocate):
            m.d.sync += [request.valid.eq(1), requested_line.eq(self.fill_line)]
        with m.Elif(request.ready):
            m.d.sync += request.valid.eq(0)
        m.d.comb += [
            request.p.addr.eq(requested_line.shift_left(OFFSET_BITS)),
            request.p.len.eq(self._line_beats - 1),
            self.idle.eq(~wanted & arrivals.empty),
        ]

    def _choose_victims(self, m: Module, tags: Tags) -> None:
        """An empty way, or else the one that was read less recently."""
        m.submodules.recent = recent = lut_ram(1, self._sets)
        fill_set = self.fill_line[: self._set_bits]
        older = ~read_now(m, recent, fill_set)
        m.d.comb += tags.fill_way.eq(Mux(tags.fill_occupied.all(), older, tags.fill_occupied[0]))
        write_when(
            m,
            recent,
            tags.allocate | self.read & tags.hits.any(),
            Mux(tags.allocate, fill_set, tags.line[: self._set_bits]),
            Mux(tags.allocate, tags.fill_way, tags.hits[1]),
        )

    def _store_lines(self, m: Module, tags: Tags, arrivals: "_Arrivals") -> Value:
        """Returns whether the beat at `address` was written while it was read."""
        row_bits = slice(self._port.lane_bits, OFFSET_BITS + self._set_bits)
        filling, fill_data = self.bus.r.valid, self.bus.r.p.data
        write_row = Cat(arrivals.beat, arrivals.frame[: self._set_bits])
        storing = C(0)
        if self._writable:
            storing = self.written
            write_row = Mux(filling, write_row, self.address[row_bits])

        beats = []
        for way in range(self._ways):
            memory = block_ram(len(fill_data), self._sets * self._line_beats)
            m.submodules[f"way{way}"] = memory
            fills_way = filling & (arrivals.frame[self._set_bits :] == way)
            if self._writable:
                writer = memory.write_port(granularity=8)
                strobes = Mux(storing & tags.hits[way], self.write_strobes, 0)
                m.d.comb += writer.en.eq(Mux(fills_way, (1 << len(strobes)) - 1, strobes))
                m.d.comb += writer.data.eq(Mux(filling, fill_data, self.write_data))
                m.d.comb += writer.addr.eq(write_row)
            else:
                write_when(m, memory, fills_way, write_row, fill_data)
            reader = memory.read_port()
            m.d.comb += reader.addr.eq(self.next_address[row_bits])
            beats.append(reader.data)
        m.d.comb += self.read_data.eq(Mux(tags.hits[0], beats[0], beats[-1]))

        wrote = Signal()
        written_row = Signal(len(write_row), reset_less=True)
        m.d.sync += [wrote.eq(filling | storing), written_row.eq(write_row)]
        return wrote & (written_row == self.address[row_bits])


class _Arrivals(wiring.Component):
    """The frames (way and set) of up to two lines that are on their way, oldest first."""

    def __init__(self, frame_bits: int, line_beats: int) -> None:
        self._line_beats = line_beats
        self._next_frame = Signal(frame_bits, reset_less=True)
        super().__init__(
            {
                "expect": In(1),
                "expected_frame": In(frame_bits),
                "beat_arrives": In(1),
                "frame": Out(frame_bits),  # where the next beat belongs
                "beat": Out(range(line_beats)),
                "empty": Out(1, init=1),
                "full": Out(1),
            }
        )

    def awaits(self, frame: Value, beat: Value) -> Value:
        """Whether this beat is still to come."""
        in_oldest = ~self.empty & (frame == self.frame) & (beat >= self.beat)
        return in_oldest | self.full & (frame == self._next_frame)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        completed = self.beat_arrives & (self.beat == self._line_beats - 1)
        with m.If(self.beat_arrives):
            m.d.sync += self.beat.eq(self.beat + 1)
        with m.If(self.expect & (self.empty | completed)):
            m.d.sync += [self.frame.eq(self.expected_frame), self.empty.eq(0)]
        with m.Elif(self.expect):
            m.d.sync += [self._next_frame.eq(self.expected_frame), self.full.eq(1)]
        with m.Elif(completed):
            m.d.sync += [
                self.frame.eq(self._next_frame),
                self.empty.eq(~self.full),
                self.full.eq(0),
            ]
        return m
