"""Small helpers for writing pipelines."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.fifo import SyncFIFO, SyncFIFOBuffered
from amaranth.lib.wiring import In, Out


def delay(m: Module, value: Any, cycles: int = 1, *, reset: bool = False) -> Any:
    """`value`, that many cycles later. Data needs no reset, and packs into shift LUTs without."""
    for _ in range(cycles):
        stage = Signal(value.shape(), reset_less=not reset)
        m.d.sync += stage.eq(value)
        value = stage
    return value


def named(m: Module, value: Any) -> Any:
    """`value` on a wire of its own. Amaranth copies an expression wherever it is used."""
    wire = Signal(value.shape())
    m.d.comb += wire.eq(value)
    return wire


def tree(m: Module, values: Sequence[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """All the values combined in pairs, `ceil_log2(len(values))` cycles later."""
    while len(values) > 1:
        pairs = [combine(a, b) for a, b in zip(values[::2], values[1::2], strict=False)]
        values = [delay(m, value) for value in (*pairs, *values[2 * len(pairs) :])]
    return values[0]


def minimum(a: Value, b: Value | int) -> Value:
    return Mux(a < b, a, b)


def saturate(value: Value, bits: int) -> Value:
    """The signed number of that many bits that is nearest to `value`."""
    top = value[bits - 1 :]
    limit = Mux(value[-1], 1 << (bits - 1), (1 << (bits - 1)) - 1)
    return Mux(top.all() | ~top.any(), value[:bits], limit)[:bits].as_signed()


def fires(port: Any) -> Value:
    """Whether a stream transfers in this cycle."""
    return port.valid & port.ready


def valid_only(payload: Any) -> wiring.Signature:
    """A stream that cannot be stalled."""
    return wiring.Signature({"payload": Out(payload), "valid": Out(1)})


class Queue(wiring.Component):
    """A FIFO of structured payloads that moves one a cycle.

    Latency is 1 cycle, or 2 if `buffered`, which registers the output and can use block RAM.
    """

    def __init__(self, payload: Any, depth: int, *, buffered: bool = True) -> None:
        self._depth = depth
        self._fifo_class = SyncFIFOBuffered if buffered else SyncFIFO
        super().__init__(
            {
                "i": In(stream.Signature(payload)),
                "o": Out(stream.Signature(payload)),
                "level": Out(range(depth + 2)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # The output register is one of a buffered FIFO's places.
        depth = self._depth + (self._fifo_class is SyncFIFOBuffered)
        m.submodules.fifo = fifo = self._fifo_class(
            width=len(Value.cast(self.i.payload)), depth=depth
        )
        m.d.comb += [
            fifo.w_data.eq(self.i.payload),
            fifo.w_en.eq(self.i.valid),
            self.i.ready.eq(fifo.w_rdy),
            self.o.payload.eq(fifo.r_data),
            self.o.valid.eq(fifo.r_rdy),
            fifo.r_en.eq(self.o.ready),
            self.level.eq(fifo.level),
        ]
        return m


def connect_through_queue(m: Module, source: Any, sink: Any, depth: int) -> None:
    queue = Queue(source.payload.shape(), depth)
    m.submodules += queue
    wiring.connect(m, source, queue.i)
    wiring.connect(m, queue.o, sink)
