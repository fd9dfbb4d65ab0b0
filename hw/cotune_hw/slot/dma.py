"""DMA between regions of main memory, at any alignment, and dense streams of bytes."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.bus import BEAT_BYTES, BURST_BEATS, READ_BUS, WRITE_BUS
from cotune_hw.slot.banked_memory import BankedMemory
from cotune_hw.slot.pipeline import Queue, delay, fires, named, valid_only
from cotune_hw.slot.region import REGION, BurstSplitter

BUFFER_BYTES = 512  # four whole bursts, which cover main memory's latency
BYTE_COUNT = range(BEAT_BYTES + 1)

# The next `available` bytes are at the low end of `data`. The consumer takes up to that many.
BYTE_SOURCE = wiring.Signature(
    {"data": Out(8 * BEAT_BYTES), "available": Out(BYTE_COUNT), "take": In(BYTE_COUNT)}
)
CHUNK = data.StructLayout({"data": 8 * BEAT_BYTES, "count": BYTE_COUNT})

# The first and last byte lane that a burst uses.
_LANES = data.StructLayout({"first": 3, "last": 3, "len": 4})


def low_bits(count: Value, width: int) -> Value:
    """A mask with its lowest `count` bits set."""
    return Cat(count > bit for bit in range(width))


def _burst_of(piece: Any, burst: Any) -> list[Any]:
    return [burst.addr.eq(Cat(Const(0, 3), piece.address[3:])), burst.len.eq(piece.len)]


def _lanes_of(piece: Any, lanes: Any) -> list[Any]:
    return [
        lanes.first.eq(piece.address[:3]),
        lanes.last.eq(piece.address[:3] + piece.size[:3] - 1),
        lanes.len.eq(piece.len),
    ]


def _used_lanes(m: Module, lanes: Any, first_beat: Value, last_beat: Value) -> tuple[Any, ...]:
    """One beat's first lane, its number of bytes, and their mask."""
    first = named(m, Mux(first_beat, lanes.first, 0))
    last = named(m, Mux(last_beat, lanes.last, BEAT_BYTES - 1))
    mask = Cat((first <= lane) & (lane <= last) for lane in range(BEAT_BYTES))
    return first, named(m, (last - first + 1)[:4]), mask


class Reader(wiring.Component):
    """Reads regions one after another into one dense stream of bytes.

    Moves a beat a cycle, with several bursts in flight. The first byte is available 5 cycles
    plus the bus's latency after a region is offered. A stalled consumer stops new bursts only.
    """

    region: In(stream.Signature(REGION))
    bus: Out(READ_BUS)
    o: Out(BYTE_SOURCE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.splitter = splitter = BurstSplitter()
        m.submodules.in_flight = in_flight = Queue(_LANES, 8, buffered=False)
        m.submodules.buffer = buffer = BankedMemory(
            BUFFER_BYTES, BEAT_BYTES, BEAT_BYTES, synchronous=False
        )
        wiring.connect(m, wiring.flipped(self.region), splitter.i)
        piece, ar, r = splitter.o.payload, self.bus.ar, self.bus.r

        free_bytes = Signal(range(BUFFER_BYTES + 1), init=BUFFER_BYTES)
        m.d.comb += [
            ar.valid.eq(splitter.o.valid & in_flight.i.ready & (piece.size <= free_bytes)),
            *_burst_of(piece, ar.payload),
            *_lanes_of(piece, in_flight.i.payload),
            splitter.o.ready.eq(fires(ar)),
            in_flight.i.valid.eq(fires(ar)),
        ]
        taken = delay(m, self.o.take, reset=True)
        m.d.sync += free_bytes.eq(free_bytes + taken - Mux(fires(ar), piece.size, 0))

        first_beat = Signal(init=1)
        write_address = Signal.like(buffer.write_address)
        first, count, mask = _used_lanes(m, in_flight.o.payload, first_beat, r.payload.last)
        m.d.comb += [r.ready.eq(1), in_flight.o.ready.eq(r.valid & r.payload.last)]
        with m.If(r.valid):
            m.d.sync += [first_beat.eq(r.payload.last), write_address.eq(write_address + count)]
        stored = delay(m, Mux(r.valid, count, 0), reset=True)
        m.d.comb += [
            buffer.write_address.eq(delay(m, write_address - first)),
            buffer.write_data.eq(delay(m, r.payload.data)),
            buffer.write_mask.eq(delay(m, Mux(r.valid, mask, 0), reset=True)),
        ]

        level = Signal(range(BUFFER_BYTES + 1))
        m.d.sync += [
            level.eq(named(m, level + stored) - self.o.take),
            buffer.read_address.eq(buffer.read_address + self.o.take),
        ]
        m.d.comb += [
            self.o.data.eq(buffer.read_data),
            self.o.available.eq(Mux(level[3:].any(), BEAT_BYTES, level[:3])),
        ]
        return m


class Writer(wiring.Component):
    """Writes one dense stream of bytes to regions, one after another.

    Moves a beat a cycle. A burst is offered 2 cycles after its last byte arrives, and a region is
    taken when its last burst is offered. After `room` falls, `SLACK_CHUNKS` more still fit.
    `idle` is high when every burst that was offered has been answered.
    """

    SLACK_CHUNKS = 12

    region: In(stream.Signature(REGION))
    i: In(valid_only(CHUNK))
    room: Out(1)
    bus: Out(WRITE_BUS)
    idle: Out(1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.splitter = splitter = BurstSplitter()
        m.submodules.offered = offered = Queue(_LANES, 4, buffered=False)
        m.submodules.buffer = buffer = BankedMemory(
            BUFFER_BYTES, BEAT_BYTES, BEAT_BYTES, synchronous=False
        )
        wiring.connect(m, wiring.flipped(self.region), splitter.i)
        piece, aw, w = splitter.o.payload, self.bus.aw, self.bus.w

        stored = named(m, Mux(self.i.valid, self.i.payload.count, 0))
        m.d.comb += buffer.write_data.eq(self.i.payload.data)
        m.d.comb += buffer.write_mask.eq(low_bits(stored, BEAT_BYTES))
        m.d.sync += buffer.write_address.eq(buffer.write_address + stored)

        # Address and data leave independently, since AXI lets a slave wait for either.
        unclaimed_bytes = Signal(range(BUFFER_BYTES + 1))
        unanswered = Signal(5)
        can_offer = ~aw.valid & offered.i.ready & ~unanswered[-1]
        m.d.comb += [
            splitter.o.ready.eq(can_offer & (piece.size <= unclaimed_bytes)),
            offered.i.valid.eq(fires(splitter.o)),
            *_lanes_of(piece, offered.i.payload),
            self.bus.b.ready.eq(1),
            self.idle.eq(unanswered == 0),
        ]
        claimed = Mux(fires(splitter.o), piece.size, 0)
        m.d.sync += unclaimed_bytes.eq(named(m, unclaimed_bytes + stored) - claimed)
        m.d.sync += unanswered.eq(unanswered + fires(splitter.o) - self.bus.b.valid)
        with m.If(fires(splitter.o)):
            m.d.sync += [aw.valid.eq(1), *_burst_of(piece, aw.payload)]
        with m.Elif(aw.ready):
            m.d.sync += aw.valid.eq(0)

        read_address = Signal.like(buffer.read_address)
        beat = Signal(range(BURST_BEATS))
        last_beat = named(m, beat == offered.o.payload.len)
        first, count, mask = _used_lanes(m, offered.o.payload, beat == 0, last_beat)
        # One stage holds the buffer's address, the next the beat itself.
        next_valid, next_mask, next_last = Signal(), Signal(BEAT_BYTES), Signal()
        with m.If(~w.valid | w.ready):
            m.d.comb += offered.o.ready.eq(last_beat)
            m.d.sync += [
                next_valid.eq(offered.o.valid),
                next_mask.eq(mask),
                next_last.eq(last_beat),
                buffer.read_address.eq(read_address - first),
                w.valid.eq(next_valid),
                w.payload.eq(Cat(buffer.read_data, next_mask, next_last)),
            ]
            with m.If(offered.o.valid):
                m.d.sync += [beat.eq(Mux(last_beat, 0, beat + 1))]
                m.d.sync += read_address.eq(read_address + count)

        # Two more beats of margin: one in the address stage, and one for this register.
        used_bytes = (buffer.write_address - read_address)[: len(read_address)]
        m.d.sync += self.room.eq(used_bytes < BUFFER_BYTES - BEAT_BYTES * (self.SLACK_CHUNKS + 3))
        return m
