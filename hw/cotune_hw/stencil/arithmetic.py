"""What the stencil's datapath needs of a number type, and that for int8."""

from collections.abc import Sequence
from typing import Any, Protocol

from amaranth import Const, Module, Mux, Signal, Value, signed
from amaranth.utils import ceil_log2

from cotune_hw.slot.multiplier import add_product, multiply, pack_weights, sum_shape
from cotune_hw.slot.pipeline import delay, named, tree
from cotune_hw.stencil.design import StencilDesign

Values = Sequence[Value]


class Arithmetic(Protocol):
    """Pipelines that cannot stall. Items go in, sums pass between them, 32-bit words come out."""

    dot_latency: int  # of `dots`, and so on
    total_latency: int
    accumulate_latency: int
    add_latency: int
    lowest: Value  # the item that never wins a maximum

    def pad(self, job: Any) -> Value:
        """The item that padding reads as."""

    def is_absent(self, weight: Value) -> Value:
        """Whether this weight marks a tap that is no part of the kernel."""

    def dots(self, m: Module, items: Values, filters: Sequence[Values]) -> list[Value]:
        """Each filter's sum of products with one lane's taps."""

    def total(self, m: Module, sums: Values) -> Value:
        """The sum of one sum from each lane."""

    def accumulate(self, m: Module, term: Value, valid: Value, first: Value) -> Value:
        """The word that sums the valid terms from the last that was `first`."""

    def add(self, m: Module, a: Value, b: Value) -> Value:
        """The sum of two words."""

    def larger(self, m: Module, a: Value, b: Value) -> Value:
        """The larger of two items, at once."""


class IntegerArithmetic:
    """Exact sums of int8 products."""

    accumulate_latency = 1
    add_latency = 1
    lowest = Const(-128, signed(8))

    def __init__(self, design: StencilDesign) -> None:
        self._design = design
        self.dot_latency = 2 + ceil_log2(design.phase_taps)
        self.total_latency = ceil_log2(design.lanes)

    def pad(self, job: Any) -> Value:
        return job.pad

    def is_absent(self, weight: Value) -> Value:
        return weight == 0

    def dots(self, m: Module, items: Values, filters: Sequence[Values]) -> list[Value]:
        sharing = 2 if self._design.packed else 1
        s1_items = [delay(m, item) for item in items]
        sums = []
        for first in range(0, len(filters), sharing):
            taps = zip(*filters[first : first + sharing], strict=True)
            s1_weights = [delay(m, pack_weights(weights)) for weights in taps]
            s2_products = [multiply(m, *pair) for pair in zip(s1_weights, s1_items, strict=True)]
            sums += [_sum_of_products(m, products) for products in zip(*s2_products, strict=True)]
        return sums

    def total(self, m: Module, sums: Values) -> Value:
        return tree(m, sums, lambda a, b: a + b)

    def accumulate(self, m: Module, term: Value, valid: Value, first: Value) -> Value:
        total = Signal(signed(32), reset_less=True)
        with m.If(valid):
            m.d.sync += total.eq(Mux(first, 0, total) + term)
        return total

    def add(self, m: Module, a: Value, b: Value) -> Value:
        return delay(m, (a + b)[:32])

    def larger(self, m: Module, a: Value, b: Value) -> Value:
        a, b = a[:8].as_signed(), b[:8].as_signed()
        return Mux(a > b, a, b)


def _sum_of_products(m: Module, products: Sequence[tuple[Value, Value]]) -> Value:
    """A registered tree in which each adder takes in one product's carry."""
    shape = sum_shape(len(products))
    nodes = list(products)
    while len(nodes) > 1:
        pairs = zip(nodes[::2], nodes[1::2], strict=False)
        added = [(add_product(m, value, other), carry) for (value, carry), other in pairs]
        bits = min(len(nodes[0][0]) + 1, shape.width)
        nodes = [
            (
                delay(m, value[:bits].as_signed()),
                carry if isinstance(carry, Const) else delay(m, carry),
            )
            for value, carry in added + nodes[2 * len(added) :]
        ]
    value, carry = nodes[0]
    return (
        value if isinstance(carry, Const) else named(m, (value + carry)[: shape.width].as_signed())
    )


def arithmetic_of(design: StencilDesign) -> Arithmetic:
    return IntegerArithmetic(design)
