"""The float32 pipelines under cocotb, against NumPy and exact rational arithmetic."""

import functools
import itertools
from fractions import Fraction

import numpy as np
from amaranth import Cat, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.export import to_verilog
from cotune_hw.slot.floating import dot, number
from cotune_hw.slot.floating.adder import ADD_LATENCY, add
from cotune_hw.slot.pipeline import delay
from cotune_sims.bench import tick
from cotune_sims.bench.runner import run_on_verilog

TERMS = 5
MOST_CYCLES = 8
HUGE, TINY = np.finfo(np.float32).max, np.finfo(np.float32).smallest_normal
CORNERS = [0, 1, 1 + 2**-23, 2 - 2**-23, 2**-24, 3, HUGE, 2.0**103, TINY, TINY / 2, 2.0**-149]
CORNERS = np.array([*CORNERS, np.inf, np.nan], np.float32)
CORNERS = np.concatenate([CORNERS, -CORNERS])


class Pipelines(wiring.Component):
    """Every operation side by side, each padded to the same latency."""

    DOT_LATENCY = dot.dot_latency(TERMS)
    LATENCY = DOT_LATENCY + dot.ACCUMULATE_LATENCY

    a: In(32 * TERMS)
    b: In(32 * TERMS)
    valid: In(1)
    first: In(1)
    results: Out(4 * 32)

    def elaborate(self, platform):
        m = Module()
        a, b = ([port.word_select(i, 32) for i in range(TERMS)] for port in (self.a, self.b))
        valid, first = (delay(m, port, self.DOT_LATENCY) for port in (self.valid, self.first))
        m.d.comb += self.results.eq(
            Cat(
                delay(m, add(m, a[0], b[0]), self.LATENCY - ADD_LATENCY),
                delay(m, number.larger(m, a[0], b[0]), self.LATENCY),
                delay(m, number.clamp(m, a[0], b[0], b[1]), self.LATENCY - 1),
                dot.accumulate(m, *dot.dots(m, a, [b]), valid, first, MOST_CYCLES),
            )
        )
        return m


@functools.cache
def verilog():
    return to_verilog(Pipelines(), "dut")


async def feed(dut, rows):
    results = []
    for row in [*rows, *[rows[-1]] * Pipelines.LATENCY]:
        dut.a.value, dut.b.value, dut.valid.value, dut.first.value = row
        await tick(dut)
        results.append(int(dut.results.value).to_bytes(16, "little"))
    return b"".join(results[Pipelines.LATENCY :])


def run(a, b, valid=1, first=1):
    """Each cycle's sum, maximum, clamped value and running dot product."""

    def words(values):
        values = np.asarray(values, "<f4").reshape(len(values), -1)
        return [int.from_bytes(row.tobytes(), "little") for row in values]

    flags = (np.broadcast_to(flag, len(a)).astype(int).tolist() for flag in (valid, first))
    rows = list(zip(words(a), words(b), *flags, strict=True))
    return np.frombuffer(run_on_verilog(verilog(), "dut", feed, rows), "<f4").reshape(-1, 4).T


def pairs():
    """Corner cases, any bits at all, and near neighbours, whose sums cancel or tie."""
    random = np.random.default_rng(0)
    anything = random.integers(0, 2**32, (4000, 2)).astype(np.uint32)
    anything[3500:] &= np.uint32(0x81FF_FFFF)
    changed_bits = np.uint32(0x8000_0000) | (np.uint32(1) << random.integers(0, 29, 3000)) - 1
    anything[1000:, 1] = anything[1000:, 0] ^ anything[1000:, 1] & changed_bits.astype(np.uint32)
    corners = np.array(list(itertools.product(CORNERS, CORNERS)))
    return np.concatenate([corners, anything.view(np.float32)]).T


def test_sums_maxima_and_clamps_equal_numpys():
    a, b = pairs()
    high = np.where(np.isnan(b), np.nan, np.fmax(b, np.roll(b, 1)))
    sums, maxima, clamped, _ = run(a, np.stack([b, high], axis=1))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(sums, a + b)
        np.testing.assert_array_equal(maxima, np.maximum(a, b))
        bounded = ~np.isnan(b)
        np.testing.assert_array_equal(clamped[bounded], np.clip(a, b, high)[bounded])


def test_dot_products_keep_their_error_bound_through_idle_cycles():
    random = np.random.default_rng(1)
    size = (3000, TERMS)
    spread = np.repeat(random.choice([0, 3, 30], len(range(0, size[0], 50))), 50)[:, None]
    a, b = (random.normal(size=size) * 2 ** (spread * random.uniform(-1, 1, size)) for _ in "ab")
    a, b = a.astype(np.float32), (b * (random.random(size) < 0.9)).astype(np.float32)
    first = (np.arange(size[0]) % MOST_CYCLES == 0) | (random.random(size[0]) < 0.3)
    valid = first | (random.random(size[0]) < 0.8)
    *_, results = run(a, b, valid, first | ~valid)

    products = []
    for cycle, result in enumerate(results):
        products = [] if first[cycle] else products
        if valid[cycle]:
            products += map(
                lambda x, w: Fraction(float(x)) * Fraction(float(w)), a[cycle], b[cycle]
            )
        lost = (len(products) + len(products) / TERMS / 8) * max(map(abs, products)) / 2**26
        assert abs(Fraction(float(result)) - sum(products)) <= lost + abs(result) / 2**24, cycle


def test_small_whole_numbers_are_exact():
    a, b = np.random.default_rng(2).integers(-9, 10, (2, 300, TERMS))
    np.testing.assert_array_equal(run(a, b)[3], (a * b).sum(axis=1))


def test_special_values_propagate_unless_their_weight_is_absent():
    ones = [0, 1, -1, TINY / 2, np.inf, -np.inf, np.nan]
    cases = np.array(list(itertools.product(ones, ones, ones, [1, -0.0])), np.float32)
    a, b = cases[:, ::2], cases[:, 1::2]
    with np.errstate(invalid="ignore"):
        products = a.astype(np.float64) * b
        expected = np.where(b.view(np.uint32) == dot.ABSENT, 0, products).sum(axis=1)
    np.testing.assert_array_equal(run(a, b)[3], expected.astype(np.float32))


def test_only_the_rounded_sum_can_overflow_or_underflow():
    a = [[HUGE, HUGE, HUGE], [HUGE, HUGE, 0], [TINY, 0, 0], [TINY, 0, 0], [2.0**-149, 0, 0]]
    b = [[1, 1, -1], [-1, -1, 0], [0.25, 0, 0], [TINY, 0, 0], [2.0**30, 0, 0]]
    np.testing.assert_array_equal(run(a, b)[3], [HUGE, -np.inf, TINY / 4, 0, 2.0**-119])
