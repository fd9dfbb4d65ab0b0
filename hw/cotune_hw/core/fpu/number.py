"""The float32 format, rounding modes and exception flags."""

from enum import IntEnum

from amaranth import Cat, Mux, Value, signed
from amaranth.lib import data

BIAS = 127
ONE = 0x3F800000
INFINITY = 0x7F800000
CANONICAL_NAN = 0x7FC00000
INTEGER_EXPONENT = BIAS + 31  # of the top bit of a 32-bit integer

FLAGS = data.StructLayout(
    {"inexact": 1, "underflow": 1, "overflow": 1, "divide_by_zero": 1, "invalid": 1}
)

# All of an unrounded value but its significand. `exponent` is biased and belongs to the
# significand's top bit, which may be zero.
SCALE = data.StructLayout(
    {
        "exponent": signed(10),
        "sign": 1,
        "infinite": 1,
        "nan": 1,
        "invalid": 1,
        "divide_by_zero": 1,
    }
)


class Rounding(IntEnum):
    NEAREST_EVEN = 0
    TO_ZERO = 1
    DOWN = 2
    UP = 3
    NEAREST_AWAY = 4
    DYNAMIC = 7  # in an instruction: use frm


class Float:
    """The fields and classes of a 32-bit value."""

    def __init__(self, bits: Value) -> None:
        self.bits = bits
        self.sign = bits[31]
        self.magnitude = bits[:31]
        self.normal_or_more = bits[23:31].any()
        self.exponent = bits[23:31] | ~self.normal_or_more  # subnormals share exponent 1
        self.significand = Cat(bits[:23], self.normal_or_more)
        self.zero = self.magnitude == 0
        self.infinite = self.magnitude == INFINITY
        self.nan = bits[23:31].all() & bits[:23].any()
        self.signalling = self.nan & ~bits[22]


def rounds_away(mode: Value, sign: Value, odd: Value, half: Value, sticky: Value) -> Value:
    """Whether a magnitude grows. `half` is its first dropped bit, and `sticky` any other."""
    directed = (mode == Mux(sign, Rounding.DOWN, Rounding.UP)) & (half | sticky)
    nearest = (mode == Rounding.NEAREST_EVEN) & (odd | sticky) | (mode == Rounding.NEAREST_AWAY)
    return directed | half & nearest
