"""Division and square root."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.core.fpu.number import BIAS, SCALE, Float

DIGITS = 27  # a quotient may start with a zero, and rounding looks at two bits beyond its 24
HEADROOM = DIGITS - 24


class FloatDivider(wiring.Component):
    """a ÷ b or √a, unrounded, a bit a cycle. The last bit of `significand` is sticky.

    The inputs must hold while `request` is high. `done` rises 29 cycles after `request`, and stays
    high until `taken`. Subnormal operands add a cycle for each leading zero. Zeros, infinities and
    NaNs take one cycle in all.
    """

    request: In(1)
    root: In(1)
    a: In(32)
    b: In(32)
    done: Out(1)
    significand: Out(32)
    scale: Out(SCALE)
    taken: In(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b, scale = Float(self.a), Float(self.b), self.scale
        remainder = Signal(DIGITS + 3, reset_less=True)
        divisor = Signal(24, reset_less=True)
        digits = Signal(DIGITS, reset_less=True)
        place = Signal(DIGITS, reset_less=True)  # one-hot: the digit to find next
        exponent = Signal(signed(10), reset_less=True)

        with m.FSM():
            with m.State("idle"), m.If(self.request):
                is_special = self._find_special_cases(m, a, b)
                m.d.sync += [
                    remainder.eq(a.significand.shift_left(HEADROOM)),
                    divisor.eq(Mux(self.root, 1 << 23, b.significand)),
                    digits.eq(0),
                    place.eq(1 << DIGITS - 1),
                    exponent.eq(a.exponent + BIAS - Mux(self.root, 0, b.exponent)),
                ]
                with m.If(is_special):
                    m.d.sync += remainder.eq(0)
                    m.next = "done"
                with m.Else():
                    m.next = "normalise"
            with m.State("normalise"):
                with m.If(~remainder[DIGITS - 1]):
                    m.d.sync += [remainder.eq(remainder << 1), exponent.eq(exponent - 1)]
                with m.Elif(~divisor[-1]):
                    m.d.sync += [divisor.eq(divisor << 1), exponent.eq(exponent + 1)]
                with m.Else():
                    m.d.sync += scale.exponent.eq(Mux(self.root, exponent >> 1, exponent))
                    with m.If(self.root & exponent[0]):
                        m.d.sync += remainder.eq(remainder << 1)
                    m.next = "iterate"
            with m.State("iterate"):
                trial = Mux(self.root, digits.shift_left(1) | place, divisor.shift_left(HEADROOM))
                difference = remainder - trial
                m.d.sync += [
                    remainder.eq(Mux(difference[-1], remainder, difference) << 1),
                    digits.eq(Mux(difference[-1], digits, digits | place)),
                    place.eq(place >> 1),
                ]
                with m.If(place[0]):
                    m.next = "done"
            with m.State("done"):
                m.d.comb += self.done.eq(1)
                with m.If(self.taken):
                    m.next = "idle"
        m.d.comb += self.significand.eq(digits.shift_left(32 - DIGITS) | remainder.any())
        return m

    def _find_special_cases(self, m: Module, a: Float, b: Float) -> Value:
        scale = self.scale
        m.d.sync += scale.eq(0)
        with m.If(self.root):
            undefined = a.sign & ~a.zero & ~a.nan
            m.d.sync += [
                scale.sign.eq(a.sign),
                scale.infinite.eq(a.infinite),
                scale.nan.eq(a.nan | undefined),
                scale.invalid.eq(a.signalling | undefined),
            ]
        with m.Else():
            undefined = a.zero & b.zero | a.infinite & b.infinite
            m.d.sync += [
                scale.sign.eq(a.sign ^ b.sign),
                scale.infinite.eq(a.infinite | b.zero),
                scale.nan.eq(a.nan | b.nan | undefined),
                scale.invalid.eq(a.signalling | b.signalling | undefined),
                scale.divide_by_zero.eq(b.zero & ~a.zero & ~a.infinite & ~a.nan),
            ]
        return a.zero | a.infinite | a.nan | Mux(self.root, a.sign, b.zero | b.infinite | b.nan)
