"""Several masters on one memory bus."""

from collections.abc import Sequence

from amaranth import Array, Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO
from amaranth.lib.wiring import In, Out

from cotune_hw.bus import MEMORY_PORT, MemoryPort

BURSTS_OUTSTANDING = 16


class ReadArbiter(wiring.Component):
    """Grants reads in round robin and returns each answer to the master that asked.

    Addresses take one cycle and pass at one a cycle; answers take none. Up to 16 bursts may be
    outstanding, and `busy` is high while any is. A master waits while its bit of `paused` is set.
    """

    def __init__(self, n: int, port: MemoryPort = MEMORY_PORT) -> None:
        super().__init__(_members(n, port.read))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        order = _order_queue(m, len(self.masters), self.busy)
        addresses = [master.ar for master in self.masters]
        _grant(m, addresses, self.paused, self.bus.ar, order, allowed=1)
        answers = [master.r for master in self.masters]
        _return_answers(m, self.bus.r, answers, order, last=self.bus.r.payload.last)
        return m


class WriteArbiter(wiring.Component):
    """Grants writes in round robin, a whole burst at a time.

    Addresses and data take one cycle, and data passes at a beat a cycle with no gap between
    bursts; answers take none. A burst's data is taken no earlier than its address, and the next
    address only after its last beat. Up to 16 bursts may be outstanding, and `busy` is high while
    any is. A master's address waits while its bit of `paused` is set.
    """

    def __init__(self, n: int, port: MemoryPort = MEMORY_PORT) -> None:
        super().__init__(_members(n, port.write))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        order = _order_queue(m, len(self.masters), self.busy)
        in_burst = Signal()
        addresses = [master.aw for master in self.masters]
        latest = _grant(m, addresses, self.paused, self.bus.aw, order, allowed=~in_burst)

        sender = Signal.like(latest)
        m.d.comb += sender.eq(order.w_data)
        with m.If(in_burst):
            m.d.comb += sender.eq(latest)
        with m.If(order.w_en):
            m.d.sync += in_burst.eq(1)

        with m.If(~self.bus.w.valid | self.bus.w.ready):
            m.d.sync += self.bus.w.valid.eq(0)
            for index, master in enumerate(self.masters):
                with m.If((in_burst | order.w_en) & (sender == index)):
                    m.d.comb += master.w.ready.eq(1)
                    m.d.sync += self.bus.w.valid.eq(master.w.valid)
                    with m.If(master.w.valid & master.w.payload.last):
                        m.d.sync += in_burst.eq(0)
            _load_payload(m, self.bus.w, [master.w for master in self.masters], sender)

        _return_answers(m, self.bus.b, [master.b for master in self.masters], order, last=1)
        return m


def _members(n: int, bus: wiring.Signature) -> dict[str, wiring.Member]:
    if n < 1:
        raise ValueError(f"the arbiter has {n} masters; it must have at least 1")
    return {"masters": In(bus).array(n), "bus": Out(bus), "paused": In(n), "busy": Out(1)}


def _order_queue(m: Module, n: int, busy: Signal) -> SyncFIFO:
    """The index of the master of each outstanding burst, oldest first."""
    order = SyncFIFO(width=max(1, (n - 1).bit_length()), depth=BURSTS_OUTSTANDING)
    m.submodules.order = order
    m.d.comb += busy.eq(order.r_rdy)
    return order


def _grant(
    m: Module,
    requests: Sequence[stream.Interface],
    paused: Value,
    granted: stream.Interface,
    order: SyncFIFO,
    allowed: Value | int,
) -> Signal:
    """Moves one request a cycle into the register `granted`. Returns the latest winner's index."""
    latest = Signal.like(order.w_data, name="latest")
    winner, asking = order.w_data, Cat(request.valid for request in requests) & ~paused
    # Later assignments win: the first requester after `latest`, else the first of all.
    for index in reversed(range(len(requests))):
        with m.If(asking[index]):
            m.d.comb += winner.eq(index)
    for index in reversed(range(1, len(requests))):
        with m.If(asking[index] & (latest < index)):
            m.d.comb += winner.eq(index)

    with m.If(~granted.valid | granted.ready):
        m.d.comb += order.w_en.eq(asking.any() & order.w_rdy & allowed)
        m.d.sync += granted.valid.eq(order.w_en)
        _load_payload(m, granted, requests, winner)
    with m.If(order.w_en):
        m.d.sync += latest.eq(winner)
    for index, request in enumerate(requests):
        m.d.comb += request.ready.eq(order.w_en & (winner == index))
    return latest


def _load_payload(
    m: Module, target: stream.Interface, sources: Sequence[stream.Interface], chosen: Signal
) -> None:
    m.d.sync += target.payload.eq(sources[0].payload)
    for index, source in enumerate(sources[1:], start=1):
        with m.If(chosen == index):
            m.d.sync += target.payload.eq(source.payload)


def _return_answers(
    m: Module,
    source: stream.Interface,
    answers: Sequence[stream.Interface],
    order: SyncFIFO,
    last: Value | int,
) -> None:
    for index, answer in enumerate(answers):
        m.d.comb += answer.payload.eq(source.payload)
        m.d.comb += answer.valid.eq(source.valid & (order.r_data == index))
    m.d.comb += source.ready.eq(Array(answer.ready for answer in answers)[order.r_data])
    m.d.comb += order.r_en.eq(source.valid & source.ready & last)
