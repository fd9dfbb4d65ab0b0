"""The fused multiply-add pipeline, which also rounds for the other operations.

Stages are e1_ (multiply), e2_ (align), e3_ (add), e4_ (normalise) and e5_ (round).

The term with the smaller exponent is shifted right, into a window only four bits wider than the
product. That is exact wherever the terms can cancel. A zero addend counts as a subnormal, so the
window's exponent is never below 1, and normalising only ever shifts left.
"""

from itertools import pairwise
from types import SimpleNamespace

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.core.fpu.number import (
    BIAS,
    CANONICAL_NAN,
    FLAGS,
    INFINITY,
    SCALE,
    Float,
    Rounding,
    rounds_away,
)

GUARD_BITS = 4
WINDOW_BITS = 48 + GUARD_BITS
SUM_BITS = 56  # the window and its carry, padded below to whole bytes
SUM_PADDING = SUM_BITS - WINDOW_BITS - 1
DSP_BITS = 17

# What travels beside the significands. `sign` is that of the unshifted term, or of an infinity.
_CONTEXT = data.StructLayout(
    {
        "exponent": 9,
        "sign": 1,
        "subtract": 1,
        "infinite": 1,
        "nan": 1,
        "invalid": 1,
        "divide_by_zero": 1,
        "rounding": 3,
        "tag": 5,
    }
)


class MultiplyAdd(wiring.Component):
    """a × b + c with one rounding. It starts one a cycle and cannot be stalled.

    `done` is high with the result four cycles after `start`, and `almost_done` after three.
    With `substitute` high, the given significand and scale stand in for the product. With `add`
    low, c is ignored.
    """

    start: In(1)
    a: In(32)
    b: In(32)
    c: In(32)
    add: In(1)
    substitute: In(1)
    significand: In(32)
    scale: In(SCALE)
    rounding: In(3)
    tag: In(5)

    almost_done: Out(1)
    almost_done_tag: Out(5)
    done: Out(1)
    done_tag: Out(5)
    result: Out(32)
    flags: Out(FLAGS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        valid = [self.start, Signal(name="e2_valid"), Signal(name="e3_valid")]
        valid += [self.almost_done, self.done]
        e2, e3, e4, e5 = (Signal(_CONTEXT, name=f"e{n}", reset_less=True) for n in range(2, 6))
        for earlier, later in pairwise(valid):
            m.d.sync += later.eq(earlier)

        with m.If(valid[0]):
            terms = self._multiply(m, e2)
        with m.If(valid[1]):
            m.d.sync += e3.eq(e2)
            aligned = _align(m, *terms)
        with m.If(valid[2]):
            m.d.sync += e4.eq(e3)
            total = _add(m, *aligned, e3, e4)
        with m.If(valid[3]):
            m.d.sync += e5.eq(e4)
            normalised = _normalise(m, *total, e4, e5)
        self._round(m, *normalised, e5)
        m.d.comb += [self.almost_done_tag.eq(e4.tag), self.done_tag.eq(e5.tag)]
        return m

    def _multiply(self, m: Module, e2: data.View) -> tuple[Value, Value, Value, Value]:
        a, b, c = Float(self.a), Float(self.b), Float(Mux(self.add, self.c, 0))
        scale = self._product_scale(a, b)
        subtract = self.add & (scale.sign ^ c.sign)
        infinities_cancel = subtract & scale.infinite & ~scale.nan & c.infinite
        product_leads = scale.exponent >= c.exponent
        sign_is_products = scale.infinite | product_leads & ~c.infinite

        e2_low = Signal(24 + DSP_BITS, reset_less=True)
        e2_high = Signal(48 - DSP_BITS, reset_less=True)
        e2_substitute = Signal(reset_less=True)
        e2_significand = Signal(32, reset_less=True)
        e2_addend = Signal(24, reset_less=True)
        e2_product_leads = Signal(reset_less=True)
        e2_distance = Signal(10, reset_less=True)
        m.d.sync += [
            e2_low.eq(a.significand * b.significand[:DSP_BITS]),
            e2_high.eq(a.significand * b.significand[DSP_BITS:]),
            e2_substitute.eq(self.substitute),
            e2_significand.eq(self.significand),
            e2_addend.eq(c.significand),
            e2_product_leads.eq(product_leads),
            e2_distance.eq(
                Mux(product_leads, scale.exponent - c.exponent, c.exponent - scale.exponent)
            ),
            e2.exponent.eq(Mux(product_leads, scale.exponent, c.exponent)),
            e2.sign.eq(scale.sign ^ (subtract & ~sign_is_products)),
            e2.subtract.eq(subtract),
            e2.infinite.eq(scale.infinite | c.infinite),
            e2.nan.eq(scale.nan | c.nan | infinities_cancel),
            e2.invalid.eq(scale.invalid | c.signalling | infinities_cancel),
            e2.divide_by_zero.eq(scale.divide_by_zero),
            e2.rounding.eq(self.rounding),
            e2.tag.eq(self.tag),
        ]
        product = (e2_low + e2_high.shift_left(DSP_BITS))[:48]
        product = Mux(e2_substitute, e2_significand.shift_left(16), product)
        return product, e2_addend.shift_left(24), e2_product_leads, e2_distance

    def _product_scale(self, a: Float, b: Float) -> SimpleNamespace:
        """The fields of a SCALE. Kept apart, they cost a simulator nothing while unused."""
        undefined = a.infinite & b.zero | a.zero & b.infinite
        exponent = Mux(a.zero | b.zero, 0, a.exponent + b.exponent - (BIAS - 1))
        fields = {
            "exponent": exponent[:10].as_signed(),
            "sign": a.sign ^ b.sign,
            "infinite": a.infinite | b.infinite,
            "nan": a.nan | b.nan | undefined,
            "invalid": a.signalling | b.signalling | undefined,
            "divide_by_zero": 0,
        }
        return SimpleNamespace(
            **{name: Mux(self.substitute, self.scale[name], own) for name, own in fields.items()}
        )

    def _round(self, m: Module, e5_bits: Value, e5_zero: Value, e5: data.View) -> None:
        last = SUM_BITS - 24
        significand, half, quarter = e5_bits[last:], e5_bits[last - 1], e5_bits[last - 2]
        sticky = e5_bits[: last - 2].any()
        inexact = half | quarter | sticky
        increment = rounds_away(e5.rounding, e5.sign, significand[0], half, quarter | sticky)
        # The hidden bit, and a carry out of the significand, each add one to the exponent.
        rounded = (e5.exponent[:8].shift_left(23) + significand + increment)[:31]
        # Tininess is judged after rounding to 24 bits, as if the exponent had no lower limit.
        reaches_normal = e5_bits[last - 1 : -1].all() & rounds_away(
            e5.rounding, e5.sign, 1, quarter, sticky
        )
        largest = Mux(rounds_away(e5.rounding, e5.sign, 1, 1, 1), INFINITY, INFINITY - 1)

        flags = self.flags
        m.d.comb += [flags.invalid.eq(e5.invalid), flags.divide_by_zero.eq(e5.divide_by_zero)]
        with m.If(e5.nan):
            m.d.comb += self.result.eq(CANONICAL_NAN)
        with m.Elif(e5.infinite):
            m.d.comb += self.result.eq(Cat(C(INFINITY, 31), e5.sign))
        with m.Elif(e5_zero):
            sign = Mux(e5.subtract, e5.rounding == Rounding.DOWN, e5.sign)
            m.d.comb += self.result.eq(sign.shift_left(31))
        with m.Elif(e5.exponent >= 254):
            m.d.comb += self.result.eq(Cat(largest, e5.sign))
            m.d.comb += [flags.overflow.eq(1), flags.inexact.eq(1)]
        with m.Else():
            m.d.comb += [
                self.result.eq(Cat(rounded, e5.sign)),
                flags.inexact.eq(inexact),
                flags.overflow.eq((e5.exponent == 253) & significand.all() & increment),
                flags.underflow.eq(inexact & ~significand[-1] & ~reaches_normal),
            ]


def _align(
    m: Module, product: Value, addend: Value, product_leads: Value, distance: Value
) -> tuple[Value, Value, Value]:
    e3_leading = Signal(48, reset_less=True)
    e3_trailing = Signal(WINDOW_BITS, reset_less=True)
    e3_sticky = Signal(reset_less=True)
    trailing = Mux(product_leads, addend, product).shift_left(GUARD_BITS)
    amount = Mux(distance[6:].any(), 63, distance[:6])
    kept = (C(-1, WINDOW_BITS) << amount)[:WINDOW_BITS]
    m.d.sync += [
        e3_leading.eq(Mux(product_leads, product, addend)),
        e3_trailing.eq(trailing >> amount),
        e3_sticky.eq((trailing & ~kept).any()),
    ]
    return e3_leading, e3_trailing, e3_sticky


def _add(
    m: Module, leading: Value, trailing: Value, sticky: Value, e3: data.View, e4: data.View
) -> tuple[Value, Value]:
    """The sum's magnitude, and a mark at the bit that would have the lowest normal exponent."""
    e4_sum = Signal(WINDOW_BITS + 1, reset_less=True)
    e4_floor = Signal(SUM_BITS, reset_less=True)
    leading, trailing = leading.shift_left(GUARD_BITS), trailing | sticky
    difference = leading - trailing
    flips = e3.subtract & difference[-1]
    m.d.sync += [
        e4_sum.eq(Mux(flips, trailing - leading, Mux(e3.subtract, difference, leading + trailing))),
        e4_floor.eq(C(1 << SUM_BITS - 1) >> e3.exponent),
        e4.sign.eq(e3.sign ^ (flips & ~e3.infinite)),
    ]
    return e4_sum.shift_left(SUM_PADDING), e4_floor


def _normalise(
    m: Module, total: Value, floor: Value, e4: data.View, e5: data.View
) -> tuple[Value, Value]:
    """Shifts by bytes and then by bits. The exponent left in `e5` is one less than the result's."""
    e5_bits = Signal(SUM_BITS, reset_less=True)
    e5_zero = Signal(reset_less=True)
    marked = total | floor
    zero_bytes, top_byte = C(SUM_BITS // 8 - 1, 3), marked[:8]
    for index in range(1, SUM_BITS // 8):
        byte = marked.word_select(index, 8)
        zero_bytes = Mux(byte.any(), SUM_BITS // 8 - 1 - index, zero_bytes)
        top_byte = Mux(byte.any(), byte, top_byte)
    e4_top_byte = Signal(8)
    e4_zero_bytes = Signal(3)
    e4_zero_bits = Signal(3, init=7)
    m.d.comb += [e4_top_byte.eq(top_byte), e4_zero_bytes.eq(zero_bytes)]
    for bit in range(1, 8):
        with m.If(e4_top_byte[bit]):
            m.d.comb += e4_zero_bits.eq(7 - bit)
    by_bytes = (total << e4_zero_bytes.shift_left(3))[:SUM_BITS]
    m.d.sync += [
        e5_bits.eq(by_bytes << e4_zero_bits),
        e5_zero.eq(total == 0),
        e5.exponent.eq(e4.exponent - Cat(e4_zero_bits, e4_zero_bytes)),
    ]
    return e5_bits, e5_zero
