"""int32 sums to int8, exactly as TensorFlow Lite Micro rounds them."""

from typing import Any

from amaranth import Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.constants import CHANNEL_CONSTANTS, CHANNEL_WRITE, ENTRIES, HEADER
from cotune_hw.slot.multiplier import LIMB_BITS
from cotune_hw.slot.pipeline import delay, saturate

HIGH_MULTIPLY_LATENCY = 3


def doubling_high_multiply(m: Module, x: Value, multiplier: Value) -> Value:
    """`(x * multiplier + 2**30) >> 31` on four DSPs, `HIGH_MULTIPLY_LATENCY` cycles later."""
    x_low, x_high = x[:LIMB_BITS], x[LIMB_BITS:].as_signed()
    m_low, m_high = multiplier[:LIMB_BITS], multiplier[LIMB_BITS:]
    low = delay(m, x_low * m_low)
    crossed = delay(m, delay(m, x_high * m_low) + delay(m, x_low * m_high))
    high = delay(m, x_high * m_high, 2)
    rounded_low = delay(m, low[LIMB_BITS:] + (1 << (30 - LIMB_BITS)))
    middle = (crossed + rounded_low).shift_right(31 - LIMB_BITS)
    return delay(m, (high.shift_left(2 * LIMB_BITS - 31) + middle)[:32].as_signed())


class Requantiser(wiring.Component):
    """One lane: bias, fixed-point multiplier, zero point and clamp, with constants by `entry`.

    Takes a sum every cycle and cannot stall. Latency is `LATENCY` cycles.
    """

    LATENCY = 10

    header: In(HEADER)
    write: In(CHANNEL_WRITE)  # its channel is this lane's entry
    entry: In(range(ENTRIES))
    sum: In(signed(32))
    result: Out(8)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.constants = memory = Memory(shape=CHANNEL_CONSTANTS, depth=ENTRIES, init=[])
        write, read = memory.write_port(), memory.read_port()
        m.d.comb += [
            write.addr.eq(self.write.payload.channel),
            write.data.eq(self.write.payload.constants),
            write.en.eq(self.write.valid),
            read.addr.eq(self.entry),
        ]
        s1_constants: data.View = read.data
        s2_biased = delay(m, (delay(m, self.sum) + s1_constants.scale.bias)[:32])
        s3_scaled = delay(m, (s2_biased << delay(m, s1_constants.shifts.left))[:32])
        s3_multiplier = delay(m, s1_constants.scale.multiplier, 2)
        s6_product = doubling_high_multiply(m, s3_scaled, s3_multiplier)

        # Halves round away from zero. The factor's sign serves for the product's, and comes sooner.
        s5_right = delay(m, s1_constants.shifts.right, 4)
        s6_nudge = delay(m, ((1 << s5_right) - delay(m, s3_scaled[31], 2))[1:32])
        s7_nudged = delay(m, (s6_product + s6_nudge)[:33].as_signed())
        s8_shifted = delay(m, s7_nudged >> delay(m, s5_right, 2))
        s9_offset = delay(m, saturate(s8_shifted, 9) + self.header.zero_point)
        low, high = self.header.low, self.header.high
        clamped = Mux(s9_offset < low, low, Mux(s9_offset > high, high, s9_offset))
        m.d.comb += self.result.eq(delay(m, clamped[:8]))
        return m
