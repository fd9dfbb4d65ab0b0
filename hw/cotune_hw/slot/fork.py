"""One transfer to several streams."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.pipeline import fires, named


class Fork(wiring.Component):
    """Offers each transfer once to every output that its payload has a bit for.

    No `valid` waits for its own `ready`, but outputs take their turns in order, all in one cycle if
    they can. So a later one never runs ahead of an earlier one, which must not need it to. The
    input is taken with the last. It has no latency, and passes a transfer a cycle.
    """

    def __init__(self, outputs: int) -> None:
        super().__init__(
            {"i": In(stream.Signature(outputs)), "o": Out(stream.Signature(0)).array(outputs)}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        served = Signal(len(self.o))
        owed = named(m, self.i.payload & ~served)
        refused = named(m, owed & ~Cat(output.ready for output in self.o))
        for index, output in enumerate(self.o):
            m.d.comb += output.valid.eq(self.i.valid & owed[index] & ~refused[:index].any())
        m.d.comb += self.i.ready.eq(refused == 0)
        m.d.sync += served.eq(Mux(self.i.ready, 0, served | Cat(map(fires, self.o))))
        return m


def fork(m: Module, valid: Value, *branches: tuple[Any, Value | int]) -> Value:
    """Offers a transfer to each stream whose condition holds. Returns its `ready`.

    Until it is taken, `valid`, the conditions and the streams' payloads must hold still.
    """
    m.submodules += (unit := Fork(len(branches)))
    m.d.comb += unit.i.valid.eq(valid)
    for bit, output, (sink, wanted) in zip(unit.i.payload, unit.o, branches, strict=True):
        m.d.comb += [bit.eq(wanted), sink.valid.eq(output.valid), output.ready.eq(sink.ready)]
    return unit.i.ready
