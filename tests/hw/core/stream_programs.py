"""Programs for the stream extension, each beside a plain twin."""

import random

import numpy as np

from cotune_hw.core.isa import Csr, Opcode
from cotune_hw.core.streams.encoding import DIMENSION, START, Action, Copy, Field, Wait
from tests.hw.core.programs import DATA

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
