"""The integer units."""

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out


class Alu(wiring.Component):
    """RV32I's arithmetic and branch conditions. Combinational."""

    funct3: In(3)
    alternate: In(1)  # subtract instead of add; shift right arithmetically
    a: In(32)
    b: In(32)
    result: Out(32)
    taken: Out(1)  # the branch with this funct3

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b, amount = self.a, self.b, self.b[:5]
        below = a < b
        less = below ^ a[31] ^ b[31]
        fill = Mux(self.alternate & a[31], 0xFFFFFFFF, 0)
        with m.Switch(self.funct3):
            for funct3, result in enumerate(
                [
                    Mux(self.alternate, (a - b)[:32], (a + b)[:32]),
                    (a << amount)[:32],
                    less,
                    below,
                    a ^ b,
                    (Cat(a, fill) >> amount)[:32],
                    a | b,
                    a & b,
                ]
            ):
                with m.Case(funct3):
                    m.d.comb += self.result.eq(result)
        condition = Mux(self.funct3[2], Mux(self.funct3[1], below, less), a == b)
        m.d.comb += self.taken.eq(condition ^ self.funct3[0])
        return m


class Multiplier(wiring.Component):
    """mul, mulh, mulhsu and mulhu, one a cycle, from four 17-bit products that each fit a DSP.

    `m_result` follows one cycle after `x_start`, and holds until the next.
    """

    x_start: In(1)
    x_funct3: In(3)
    x_a: In(32)
    x_b: In(32)
    m_result: Out(32)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a_low, b_low = self.x_a[:16], self.x_b[:16]
        a_high = Cat(self.x_a[16:], self.x_a[31] & (self.x_funct3[:2] != 3)).as_signed()
        b_high = Cat(self.x_b[16:], self.x_b[31] & ~self.x_funct3[1]).as_signed()

        m_low = Signal(32, reset_less=True)
        m_cross = Signal(signed(34), reset_less=True)
        m_high = Signal(32, reset_less=True)
        m_upper_half = Signal(reset_less=True)
        with m.If(self.x_start):
            m.d.sync += [
                m_low.eq(a_low * b_low),
                m_cross.eq(a_high * b_low + a_low * b_high),
                m_high.eq(a_high * b_high),
                m_upper_half.eq(self.x_funct3[:2] != 0),
            ]
        m_sum = Signal(48)
        m.d.comb += [
            m_sum.eq(Cat(m_low[16:], m_high) + m_cross),
            self.m_result.eq(Mux(m_upper_half, m_sum[16:], Cat(m_low[:16], m_sum[:16]))),
        ]
        return m


class Divider(wiring.Component):
    """div, divu, rem and remu, a bit a cycle.

    The inputs must hold while `request` is high. `done` rises 33 cycles after `request`, and
    stays high until `taken`.
    """

    request: In(1)
    funct3: In(3)
    a: In(32)
    b: In(32)
    done: Out(1)
    result: Out(32)
    taken: In(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        steps = Signal(range(34))
        divisor = Signal(32, reset_less=True)
        quotient = Signal(32, reset_less=True)  # the dividend leaves as the quotient enters
        remainder = Signal(32, reset_less=True)
        negate = Signal(reset_less=True)
        wants_remainder = self.funct3[1]
        a_negative = self.a[31] & ~self.funct3[0]
        b_negative = self.b[31] & ~self.funct3[0]

        with m.If(self.request):
            with m.If(steps == 0):
                m.d.sync += [
                    steps.eq(1),
                    quotient.eq(Mux(a_negative, -self.a, self.a)),
                    divisor.eq(Mux(b_negative, -self.b, self.b)),
                    remainder.eq(0),
                    negate.eq(
                        Mux(wants_remainder, a_negative, (a_negative ^ b_negative) & (self.b != 0))
                    ),
                ]
            with m.Elif(~self.done):
                partial = Cat(quotient[31], remainder)
                difference = partial - divisor
                m.d.sync += [
                    steps.eq(steps + 1),
                    self.done.eq(steps == 32),
                    quotient.eq(Cat(~difference[-1], quotient)),
                    remainder.eq(Mux(difference[-1], partial, difference[:32])),
                ]
            with m.Elif(self.taken):
                m.d.sync += [steps.eq(0), self.done.eq(0)]

        magnitude = Mux(wants_remainder, remainder, quotient)
        m.d.comb += self.result.eq(Mux(negate, (-magnitude)[:32], magnitude))
        return m
