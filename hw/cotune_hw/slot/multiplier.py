"""int8 products, two to a DSP where the FPGA's multipliers are wide enough."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Value, signed

from cotune_hw.slot.pipeline import delay, named

PRODUCT_BOUND = 128 * 128
LIMB_BITS = 17  # the widest unsigned factor of a DSP on every supported FPGA


def sum_shape(terms: int) -> signed:
    """Holds any sum of that many int8 products."""
    return signed((terms * PRODUCT_BOUND).bit_length() + 1)


def pack_weights(weights: Sequence[Value]) -> Value:
    """One or two signed weights as one factor. Two take 17 bits: `high * 2**16 + low`, folded."""
    if len(weights) == 1:
        return weights[0].as_unsigned()
    low, high = weights
    return Cat(low, (high.as_signed() - low[7])[:9])


def multiply(m: Module, packed: Value, activation: Value) -> list[tuple[Value, Value]]:
    """Each weight of `packed` times `activation`, one cycle later, as a value and a carry to add.

    A negative low product borrows one from the high product; the carry gives it back.
    """
    if len(packed) == 8:
        return [(delay(m, packed.as_signed() * activation.as_signed()), Const(0))]
    factor = Cat(packed[:8], packed[7].replicate(8), packed[8:]).as_signed()
    both = delay(m, (factor * activation.as_signed())[:32])
    return [(both[:16].as_signed(), Const(0)), (both[16:].as_signed(), both[15])]


def add_product(m: Module, total: Value, product: tuple[Value, Value]) -> Value:
    """`total` plus a result of `multiply`, on one carry chain."""
    value, carry = product
    if isinstance(carry, Const):
        return total + value
    return named(m, Cat(1, total).as_signed() + Cat(carry, value).as_signed())[1:].as_signed()


def sum_with_carries(m: Module, terms: Sequence[tuple[Value, Value]], bits: int) -> Value:
    """The sum of values and their carries, which fits `bits`, `ceil_log2(len(terms))` later.

    Each adder of the tree takes in one carry, and the last is added at the end.
    """
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        added = [(add_product(m, value, other), carry) for (value, carry), other in pairs]
        terms = [
            (
                delay(m, value[:bits].as_signed()),
                carry if isinstance(carry, Const) else delay(m, carry),
            )
            for value, carry in (*added, *terms[2 * len(added) :])
        ]
    value, carry = terms[0]
    return value if isinstance(carry, Const) else named(m, (value + carry)[:bits].as_signed())
