"""Streams and repeat loops against plain loads, stores and copies of the body on unicorn."""

import math
import random

import numpy as np
import pytest

from cotune_hw.core.isa import Opcode
from cotune_hw.core.streams.encoding import Action, Copy, Wait
from tests.hw.core.programs import DATA, FLOAT, STREAMS, assemble, emulate, run
from tests.hw.core.stream_programs import AREA, OFF, ON, TwoPrograms, act, copy, loop, start
from tests.hw.core.timing import TIMINGS, cycles, repeat
from tests.hw.core.vector_programs import trapping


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
