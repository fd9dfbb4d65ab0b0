"""Streams and repeat loops against plain loads, stores and copies of the body on unicorn."""

import math
import random

import numpy as np
import pytest

from cotune_hw.core.isa import Csr, Opcode
from cotune_hw.core.streams.encoding import DIMENSION, START, Action, Copy, Field, Wait
from tests.hw.core.programs import DATA, FLOAT, STREAMS, assemble, emulate, run
from tests.hw.core.test_random_programs import TIMINGS
from tests.hw.core.test_timing import cycles, repeat
from tests.hw.core.test_vector import trapping

ON, OFF = f"csrwi {Csr.STREAMS.value}, 1", f"csrwi {Csr.STREAMS.value}, 0"
AREA = 512  # words: one area is read, and each stream writes one of its own


def act(action, funct7=0, value=0):
    return (
        f"li t3, {value}\n.insn r {Opcode.STREAM.value}, {action.value}, {int(funct7)}, x0, t3, x0"
    )


def copy(kind, address, place, run_words, runs=1, run_stride=0, rows=1, row_stride=0, row_gap=0):
    values = locals()
    fields = [act(Action.DESCRIBE, field, values[field.name.lower()]) for field in Field]
    return "\n".join([*fields, act(Action.COPY, kind, address)])


def start(stream, address, counts, strides, writes=False, repeats=1):
    """Innermost first."""
    lines, travelled = [], 0
    for index, (count, stride) in enumerate(zip(counts, strides, strict=True)):
        fields = {"last": count - 1, "step": (stride - travelled) % 65536}
        lines.append(act(Action.DIMENSION, 4 * stream + index, DIMENSION.const(fields).as_bits()))
        travelled += (count - 1) * stride
    fields = {"address": address, "top": len(counts) - 1, "writes": writes, "repeats": repeats - 1}
    return "\n".join([*lines, act(Action.START, 4 * stream, START.const(fields).as_bits())])


def loop(rounds, *body):
    return "\n".join([act(Action.REPEAT, len(body) - 1, rounds - 1), *body])


class TwoPrograms:
    """One for the extension, and one that does the same to main memory without it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        loads = [f"flw f{number}, {4 * number}(s0)" for number in range(3, 12)]
        self.plain = ["li t0, 0x2000", "csrs mstatus, t0", f"li s0, {DATA}", *loads]
        self.streamed = [*self.plain, copy(Copy.IN, DATA, 0, 4 * AREA), act(Action.WAIT, Wait.IN)]
        for _ in range(40):
            self._section()
        self.streamed += [act(Action.WAIT, Wait.STREAMS), copy(Copy.OUT, DATA, 0, 4 * AREA)]
        dump = [f"fsw f{number}, {4 * number}(s0)" for number in range(3, 12)]
        for lines in (self.plain, self.streamed):
            lines += [f"li s0, {DATA + 16 * AREA}", *dump, "frflags t0", "sw t0, 0(s0)"]

    def _section(self):
        draw = self.random
        writers = draw.sample(range(3), draw.randint(0, 2))
        readers = [it for it in range(3) if it not in writers]
        loops = [
            (
                draw.choice([1, 2, 6, 12]),
                [self._instruction(readers, writers) for _ in range(length)],
            )
            for length in draw.choices([1, 1, 2, 3, 8, 32], k=2)
        ]
        stray = [
            ("flw {}, 4(s0)", draw.choice([*writers, 5]), []),
            ("fsw {}, -4(s0)", None, readers[:1]),
        ]
        trace = [*(it for rounds, body in loops for it in body * rounds), *stray]
        addresses = {}
        for stream in range(3):
            uses = sum(stream == target or stream in sources for _, target, sources in trace)
            addresses[stream] = iter(self._start(stream, uses, stream in writers) if uses else ())
        self.streamed.append(ON)
        self.streamed += [loop(rounds, *map(_text, body)) for rounds, body in loops]
        self.streamed += [*map(_text, stray), OFF]
        for instruction in trace:
            _, target, sources = instruction
            for stream in sorted(set(sources) & {0, 1, 2}):
                self.plain += [
                    f"li t0, {DATA + 4 * next(addresses[stream])}",
                    f"flw f{stream}, 0(t0)",
                ]
            self.plain.append(_text(instruction))
            if target in writers:
                self.plain += [
                    f"li t0, {DATA + 4 * next(addresses[target])}",
                    f"fsw f{target}, 0(t0)",
                ]

    def _instruction(self, readers, writers):
        draw = self.random
        name, count = draw.choice(
            [("fmadd", 3), ("fadd", 2), ("fsub", 2), ("fmin", 2), ("fsgnjx", 2), ("fmul", 2)] * 4
            + [("fdiv", 2)]
        )
        # A register's next value never feeds on products of its last, which would overflow.
        pool = [*readers * 3, *range(3, 12)] if name in ("fadd", "fmin", "fsgnjx") else readers
        sources = draw.choices(pool, k=count)
        return (
            f"{name}.s {', '.join(['{}'] * (count + 1))}",
            draw.choice([*writers, *range(3, 6)]),
            sources,
        )

    def _start(self, stream, uses, writes):
        """Returns the words that the stream will visit."""
        draw, counts = self.random, []
        repeats = 1 if writes else draw.choice([it for it in (1, 1, 2, 3, 8) if uses % it == 0])
        left = uses // repeats
        for _ in range(draw.randrange(4)):
            counts.append(draw.choice([it for it in range(1, left + 1) if left % it == 0]))
            left //= counts[-1]
        counts.append(left)
        strides = [draw.randint(-1, 1) * draw.randint(0, 60 // count) for count in counts]
        first = (1 + stream) * writes * AREA + AREA // 2
        self.streamed.append(start(stream, first, counts, strides, writes, repeats))
        places = np.ndindex(*reversed(counts))
        return np.repeat([first + int(np.dot(it[::-1], strides)) for it in places], repeats)


def _text(instruction):
    form, target, sources = instruction
    return form.format(*(f"f{it}" for it in (target, *sources) if it is not None))


@pytest.mark.parametrize("seed", range(4))
def test_random_streams_and_loops(seed):
    programs = TwoPrograms(seed)
    data = np.random.default_rng(seed).standard_normal(4 * AREA, np.float32).tobytes()
    plain = assemble("\n".join(programs.plain), FLOAT.isa, data)
    expected, _ = emulate(plain, run(plain, FLOAT).execution.program_counter)
    image = assemble("\n".join(programs.streamed), STREAMS.isa, data)
    assert expected[DATA:] != image[DATA:]
    for timing in TIMINGS:
        assert run(image, STREAMS, timing).memory[DATA - 4 :] == expected[DATA - 4 :]


@pytest.mark.parametrize("timing", TIMINGS, ids=str)
def test_copies_of_random_boxes(timing):
    draw = random.Random(1)
    source = np.random.default_rng(0).integers(0, 2**32, 8192, np.uint32)
    scratchpad, expected = np.zeros(4096, np.uint32), np.zeros(16384, np.uint32)
    lines = [copy(Copy.FILL, 0, 0, len(scratchpad))]
    for kind in [*draw.choices([Copy.IN, Copy.IN, Copy.FILL], k=30), *[Copy.OUT] * 20]:
        words, runs, rows = draw.randint(1, 40), draw.randint(1, 5), draw.randint(1, 4)
        first, place, gap = draw.randrange(4000), draw.randrange(3000), draw.randrange(9)
        run_stride = words + draw.randrange(5)
        row_stride = runs * run_stride + draw.randrange(50)
        row, each, word = np.indices((rows, runs, words))
        far = first + row * row_stride + each * run_stride + word
        near = place + row * (runs * words + gap) + each * words + word
        if kind is Copy.OUT:
            lines.append(act(Action.WAIT, Wait.IN))
            expected[far], address = scratchpad[near], DATA + source.nbytes + 4 * first
        else:
            address = DATA + 4 * first
            scratchpad[near] = source[far] if kind is Copy.IN else address
        lines.append(
            copy(kind, address, place, words, runs, 4 * run_stride, rows, 4 * row_stride, gap)
        )
    result = run(assemble("\n".join(lines), STREAMS.isa, source.tobytes()), STREAMS, timing)
    assert result.words(len(expected), DATA + source.nbytes) == list(expected)


def test_a_loop_of_streamed_products_takes_a_cycle_for_each():
    def products(rounds):
        body = [f"fmadd.s f{8 + index}, f0, f1, f{8 + index}" for index in range(5)]
        streams = [start(0, 0, [5 * rounds], [1]), start(1, 1000, [rounds], [3], repeats=5)]
        return cycles("\n".join([*streams, ON, loop(rounds, *body), OFF]), STREAMS)

    assert products(300) - products(100) == 1000


def test_results_enter_a_stream_at_one_a_cycle():
    def results(name, count):
        body = loop(count, f"{name}.s f2, f3, f4")
        return cycles("\n".join([start(2, 0, [count], [1], writes=True), ON, body, OFF]), STREAMS)

    assert [results(name, 300) - results(name, 100) for name in ("fadd", "fmax")] == [200, 200]


def test_copies_move_a_word_a_cycle_each_way():
    def both(words):
        copies = [copy(Copy.IN, DATA, 0, words), copy(Copy.OUT, DATA + 0x10000, 8192, words)]
        waits = [act(Action.WAIT, Wait.IN), act(Action.WAIT, Wait.OUT)]
        return cycles("\n".join(copies + waits), STREAMS)

    assert both(1536) - both(512) == pytest.approx(1024, rel=0.02)


def test_fminm_and_fmaxm_keep_a_nan():
    values = np.array([1.5, -2, math.nan, -math.inf], np.float32)
    pair = "flw f3, 4 * (i / 4)(s0); flw f4, 4 * (i % 4)(s0)"
    results = "; ".join(
        f".insn r {Opcode.OP_FP.value}, {2 + index}, 0x14, f5, f3, f4\n"
        f"fsw f5, {64 + 64 * index} + 4 * i(s0)"
        for index in range(2)
    )
    text = f"li s0, {DATA}" + repeat(16, f"{pair}; {results}")
    words = run(assemble(text, STREAMS.isa, values.tobytes()), STREAMS).words(32, DATA + 64)
    expected = [function.outer(values, values) for function in (np.minimum, np.maximum)]
    np.testing.assert_array_equal(np.array(words, np.uint32).view(np.float32), np.ravel(expected))


def test_misuse_traps():
    one_word, one_place = start(0, 0, [1], [1]), start(2, 0, [1], [1], writes=True)
    cases = [
        (ON, "fadd.s f3, f0, f4", True),  # never started
        (one_word, "fadd.s f0, f3, f4", True),
        (one_place, "fadd.s f3, f2, f4", True),
        ("", act(Action.START, 0), True),  # its word is unread
        ("", "fadd.s f2, f0, f0", False),
        ("", "fadd.s f3, f0, f4", True),
        (act(Action.REPEAT, 0, 3), "addi t1, t1, 1", True),
        (act(Action.REPEAT, 0, 3), "flw f4, 0(a0)", True),
        ("", act(Action.REPEAT, 32), True),
        ("", act(Action.START, 12), True),
        ("", act(Action.COPY, 3), True),
        (OFF, "fadd.s f0, f1, f2", False),
    ]
    assert trapping([it[:2] for it in cases], STREAMS) == [it[2] for it in cases]
    assert trapping([("", act(Action.WAIT)), ("", ON)], FLOAT) == [True, True]


def test_stopping_the_idle_dmas_clock_changes_nothing():
    lines = []
    for index in range(1, 12):
        lines += [copy(Copy.IN, DATA + 4 * index, index, 7 * index), act(Action.WAIT, Wait.IN)]
        lines += [copy(Copy.OUT, DATA + 1024 * index, 3, 5 * index), "fence", repeat(index, "nop")]
    image = assemble("\n".join(lines), STREAMS.isa, bytes(range(256)) * 2)
    assert run(image, STREAMS) == run(image, STREAMS, stop_idle_clock=False)
