"""Moves the system's addresses into the host's buffer, and lets nothing out of it."""

from amaranth import Cat, Module, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_bitstreams.shell.supervisor import PAGE_NUMBER_BITS, PAGE_SHIFT
from cotune_hw.arbiter import BURSTS_OUTSTANDING
from cotune_hw.bus import BURST_BEATS, READ_BUS, WRITE_BUS
from cotune_hw.slot.pipeline import fires


class Window(wiring.Component):
    """Adds `first_page` to each burst within `pages`, in no time and at full rate, so the system
    takes the cycles that it does in simulation. Neither may change while a burst is under way.

    Any other burst never reaches memory: once all before it are answered, it gets an error.
    """

    first_page: In(PAGE_NUMBER_BITS)
    pages: In(PAGE_NUMBER_BITS)
    read: In(READ_BUS)
    write: In(WRITE_BUS)
    memory_read: Out(READ_BUS)
    memory_write: Out(WRITE_BUS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._confine_reads(m)
        self._confine_writes(m)
        return m

    def _pass_inside(self, m: Module, source: stream.Interface, sink: stream.Interface) -> Value:
        # A burst stays within its page, so its first address decides.
        address = source.payload.addr
        inside = Signal()
        m.d.comb += [
            inside.eq(address[PAGE_SHIFT:] < self.pages),
            sink.payload.addr.eq(Cat(address[:PAGE_SHIFT], address[PAGE_SHIFT:] + self.first_page)),
            sink.payload.len.eq(source.payload.len),
            sink.valid.eq(source.valid & inside),
            source.ready.eq(sink.ready & inside),
        ]
        return source.valid & ~inside

    def _confine_reads(self, m: Module) -> None:
        system, memory = self.read, self.memory_read
        outside = self._pass_inside(m, system.ar, memory.ar)
        wiring.connect(m, wiring.flipped(memory.r), wiring.flipped(system.r))
        unanswered = Signal(range(BURSTS_OUTSTANDING + 1), name="unanswered_reads")
        answered = fires(memory.r) & memory.r.payload.last
        m.d.sync += unanswered.eq(unanswered + fires(memory.ar) - answered)

        beats_left = Signal(range(BURST_BEATS))
        with m.FSM(name="reads"):
            with m.State("passing"), m.If(outside & (unanswered == 0)):
                m.d.sync += beats_left.eq(system.ar.payload.len)
                m.next = "taking"
            with m.State("taking"):
                m.d.comb += system.ar.ready.eq(1)
                m.next = "refusing"
            with m.State("refusing"):
                m.d.comb += [memory.ar.valid.eq(0), system.ar.ready.eq(0)]
                m.d.comb += [system.r.valid.eq(1), system.r.payload.error.eq(1)]
                m.d.comb += system.r.payload.last.eq(beats_left == 0)
                with m.If(system.r.ready):
                    m.d.sync += beats_left.eq(beats_left - 1)
                    with m.If(beats_left == 0):
                        m.next = "passing"

    def _confine_writes(self, m: Module) -> None:
        system, memory = self.write, self.memory_write
        outside = self._pass_inside(m, system.aw, memory.aw)
        wiring.connect(m, wiring.flipped(memory.b), wiring.flipped(system.b))
        unanswered = Signal(range(BURSTS_OUTSTANDING + 1), name="unanswered_writes")
        m.d.sync += unanswered.eq(unanswered + fires(memory.aw) - fires(memory.b))

        # Addresses taken, less bursts of data taken. At 0, data belongs to the address on offer.
        owed = Signal(signed(unanswered.shape().width + 1))
        m.d.sync += owed.eq(owed + fires(memory.aw) - (fires(memory.w) & memory.w.payload.last))
        m.d.comb += memory.w.payload.eq(system.w.payload)
        with m.If((owed > 0) | ((owed == 0) & memory.aw.valid)):
            m.d.comb += [memory.w.valid.eq(system.w.valid), system.w.ready.eq(memory.w.ready)]

        with m.FSM(name="writes") as fsm:
            with m.State("passing"), m.If(outside & (unanswered == 0)):
                m.next = "taking"
            with m.State("taking"):
                m.d.comb += system.aw.ready.eq(1)
                m.next = "discarding"
            with m.State("discarding"):
                m.d.comb += system.w.ready.eq(1)
                with m.If(system.w.valid & system.w.payload.last):
                    m.next = "refusing"
            with m.State("refusing"):
                m.d.comb += [system.b.valid.eq(1), system.b.payload.error.eq(1)]
                with m.If(system.b.ready):
                    m.next = "passing"
        with m.If(fsm.ongoing("discarding") | fsm.ongoing("refusing")):
            m.d.comb += [memory.aw.valid.eq(0), system.aw.ready.eq(0)]
