"""Affine addresses."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.core.config import SCRATCHPAD_WORDS
from cotune_hw.core.streams.encoding import DIMENSION

ADDRESS_BITS = exact_log2(SCRATCHPAD_WORDS)


class Walker(wiring.Component):
    """Gives an address a cycle, from the cycle after `start`. Inputs must hold until the last."""

    def __init__(self, dimensions: int) -> None:
        super().__init__(
            {
                "start": In(1),
                "first": In(ADDRESS_BITS),  # needed only with `start`
                "top": In(range(dimensions)),  # likewise
                "dimensions": In(DIMENSION).array(dimensions),
                "o": Out(stream.Signature(ADDRESS_BITS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        address, dimensions = self.o.payload, self.dimensions
        lefts = [
            Signal(16, name=f"left{index}", reset_less=True) for index in range(len(dimensions))
        ]
        unused = Signal(len(dimensions), reset_less=True)
        ended = Signal(len(dimensions))
        m.d.comb += ended.eq(Cat(left == 0 for left in lefts) | unused)
        with m.If(self.start):
            m.d.sync += [self.o.valid.eq(1), address.eq(self.first)]
            m.d.sync += unused.eq(Cat(self.top < index for index in range(len(dimensions))))
            m.d.sync += [left.eq(it.last) for left, it in zip(lefts, dimensions, strict=True)]
        with m.Elif(self.o.valid & self.o.ready):
            steps = [it.step for it in dimensions]
            m.d.sync += [self.o.valid.eq(~ended.all()), address.eq(address + _first(~ended, steps))]
            for index, left in enumerate(lefts):
                with m.If(ended[:index].all()):
                    m.d.sync += left.eq(Mux(ended[index], dimensions[index].last, left - 1))
        return m


def _first(conditions: Value, choices: Sequence[Value]) -> Value:
    chosen = choices[-1]
    for index in reversed(range(len(choices) - 1)):
        chosen = Mux(conditions[index], choices[index], chosen)
    return chosen
