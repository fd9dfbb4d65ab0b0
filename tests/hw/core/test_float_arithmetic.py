"""Every F operation against Berkeley SoftFloat, in every rounding mode, with its flags."""

import functools
import itertools
import random

import numpy as np
import pytest
import softfloatpy as soft

from tests.hw.core import floats
from tests.hw.core.programs import DATA, FLOAT, assemble, run

RESULTS = DATA + 0x18000
MODES = list(soft.RoundingMode)  # numbered as in frm, and the flags as in fflags
CANONICAL_NAN = 0x7FC00000


def as_float(bits):
    return soft.Float32.from_bytes(bits.to_bytes(4, "big"))


def bits_of(value):
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, soft.Float32) and value.is_nan():
        return CANONICAL_NAN
    return int.from_bytes(value.to_bytes(), "big")


def on_floats(function, count, negate=()):
    def compute(*operands):
        signed = [bits ^ floats.SIGN * (i in negate) for i, bits in enumerate(operands[:count])]
        return bits_of(function(*map(as_float, signed)))

    return compute


def to_integer(function, lowest, highest):
    """IEEE 754 leaves the result of an invalid conversion open; RISC-V saturates."""

    def compute(a, *_):
        result = bits_of(function(as_float(a), soft.get_rounding_mode(), True))
        if soft.get_exception_flags() & soft.ExceptionFlag.INVALID:
            return lowest if a & floats.SIGN and not as_float(a).is_nan() else highest
        return result

    return compute


def from_integer(function, integer_type):
    return lambda a, *_: bits_of(function(integer_type.from_bytes(a.to_bytes(4, "big"))))


def extreme(largest):
    def compute(a, b, _):
        x, y = as_float(a), as_float(b)
        a_first = soft.f32_lt_quiet(x, y) or (soft.f32_eq(x, y) and a > b)  # −0 comes before +0
        if x.is_nan() or y.is_nan():
            return bits_of(y if x.is_nan() else x)
        return a if a_first != largest else b

    return compute


OPERATIONS = {
    "fadd.s f0, f1, f2": on_floats(soft.f32_add, 2),
    "fsub.s f0, f1, f2": on_floats(soft.f32_sub, 2),
    "fmul.s f0, f1, f2": on_floats(soft.f32_mul, 2),
    "fdiv.s f0, f1, f2": on_floats(soft.f32_div, 2),
    "fsqrt.s f0, f1": on_floats(soft.f32_sqrt, 1),
    "fmadd.s f0, f1, f2, f3": on_floats(soft.f32_mul_add, 3),
    "fmsub.s f0, f1, f2, f3": on_floats(soft.f32_mul_add, 3, negate=[2]),
    "fnmsub.s f0, f1, f2, f3": on_floats(soft.f32_mul_add, 3, negate=[0]),
    "fnmadd.s f0, f1, f2, f3": on_floats(soft.f32_mul_add, 3, negate=[0, 2]),
    "fmin.s f0, f1, f2": extreme(largest=False),
    "fmax.s f0, f1, f2": extreme(largest=True),
    "feq.s t0, f1, f2": on_floats(soft.f32_eq, 2),
    "flt.s t0, f1, f2": on_floats(soft.f32_lt, 2),
    "fle.s t0, f1, f2": on_floats(soft.f32_le, 2),
    "fcvt.w.s t0, f1": to_integer(soft.f32_to_i32, 0x80000000, 0x7FFFFFFF),
    "fcvt.wu.s t0, f1": to_integer(soft.f32_to_ui32, 0, 0xFFFFFFFF),
    "fcvt.s.w f0, t1": from_integer(soft.i32_to_f32, soft.Int32),
    "fcvt.s.wu f0, t1": from_integer(soft.ui32_to_f32, soft.UInt32),
}


@functools.cache
def random_operands(seed, count):
    generator = random.Random(seed)
    return [floats.triple(generator) for _ in range(count)]


def on_core(instruction, operands):
    """The result and flags for each mode and each triple of operands."""
    store = "fsw f0" if " f0," in instruction else "sw t0"
    text = f"""
        li s1, {RESULTS}; li s2, 0; li s3, {DATA + 12 * len(operands)}
        mode: fsrm s2; li s0, {DATA}
        triple: flw f1, 0(s0); flw f2, 4(s0); flw f3, 8(s0); lw t1, 0(s0)
        {instruction}
        fsflags t2, x0; {store}, 0(s1); sw t2, 4(s1)
        addi s0, s0, 12; addi s1, s1, 8; bne s0, s3, triple
        addi s2, s2, 1; li t2, {len(MODES)}; bne s2, t2, mode
    """
    image = assemble(text, FLOAT.isa, np.array(operands, "<u4").tobytes())
    words = run(image, FLOAT).words(2 * len(MODES) * len(operands), RESULTS)
    return zip(words[::2], words[1::2], strict=True)


def check(instruction, operands):
    soft.set_tininess_mode(soft.TininessMode.AFTER_ROUNDING)
    cases = itertools.product(MODES, operands)
    for (mode, triple), got in zip(cases, on_core(instruction, operands), strict=True):
        soft.set_rounding_mode(mode)
        soft.set_exception_flags(0)
        expected = (OPERATIONS[instruction](*triple), soft.get_exception_flags())
        assert got == expected, f"{mode.name} {[hex(bits) for bits in triple]}"


@pytest.mark.parametrize("instruction", OPERATIONS)
def test_corners_and_random_operands(instruction):
    pairs = itertools.product(floats.CORNERS, repeat=2)
    generator = random.Random(0)
    corners = [(a, b, generator.choice(floats.CORNERS)) for a, b in pairs]
    check(instruction, corners + random_operands(0, 1200))


@pytest.mark.slow
@pytest.mark.parametrize("instruction", OPERATIONS)
def test_more_random_operands(instruction):
    check(instruction, random_operands(1, 8000))


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_every_triple_of_corners(part):
    check("fmadd.s f0, f1, f2, f3", list(itertools.product(floats.CORNERS, repeat=3))[part::4])
