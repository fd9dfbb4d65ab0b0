"""The extension's instructions as C statements, and as lines of assembly."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from cotune_hw.core.isa import Csr, Opcode
from cotune_hw.core.streams.encoding import (
    DIMENSION,
    DIMENSIONS,
    MOST_REPEATS,
    MOST_ROUNDS,
    START,
    Action,
    Copy,
    Field,
    Wait,
)
from cotune_sw.c_text import braces, lines

MACRO = f"""\
#ifndef STREAM
#define STREAM(action, funct7, value) \\
    __asm__ volatile(".insn r {Opcode.STREAM.value}, %0, %1, x0, %z2, x0" \\
                     : : "i"(action), "i"(funct7), "rJ"((uint32_t)(value)) : "memory")
#endif"""

COPY_CYCLES = 40  # besides the words
_BURST_CYCLES = 8  # the least for each run, with four bursts in flight


class Span(NamedTuple):
    """One dimension of a stream or a copy, in words. A copy's count may be C."""

    turns: int
    stride: int


def _statement(action: Action, funct7: int, value: int | str, remark: str) -> str:
    return f"STREAM({action.value}, {funct7}, {value}); /* {remark} */"


def wait(kind: Wait, unfinished: int = 0) -> str:
    return _statement(Action.WAIT, kind.value, unfinished, f"wait: {kind.name.lower()}")


def copy(kind: Copy, address: str | int, place: str | int, **fields: str | int) -> str:
    """`fields` are named as `Field`s are. Those left out make one dense run."""
    values = {"runs": 1, "rows": 1, "row_gap": 0, "place": place} | fields
    described = (
        _statement(Action.DESCRIBE, Field[name.upper()].value, value, name)
        for name, value in values.items()
    )
    return lines(
        *described, _statement(Action.COPY, kind.value, address, f"copy: {kind.name.lower()}")
    )


def copy_box(kind: Copy, address: str, place: str, words: int, *spans: Span) -> str:
    """Runs of `words` along up to two spans of main memory. The scratchpad's side is dense."""
    first, *others = simplified([Span(words, 1), *spans], keeps_first=True)
    fields = {"run_words": first.turns}
    for (count, stride), span in zip(
        (("runs", "run_stride"), ("rows", "row_stride")), others, strict=False
    ):
        fields |= {count: span.turns, stride: 4 * span.stride}
    return copy(kind, address, place, **fields)


def copy_cycles(words: int, *spans: Span) -> int:
    first, *others = simplified([Span(words, 1), *spans], keeps_first=True)
    return COPY_CYCLES + max(first.turns, _BURST_CYCLES) * math.prod(it.turns for it in others)


def simplified(spans: Iterable[Span], keeps_first: bool = False) -> list[Span]:
    """The same addresses in the fewest dimensions. Innermost first."""
    result: list[Span] = []
    for span in spans:
        continues = result and span.stride == result[-1].turns * result[-1].stride
        if continues and result[-1].turns * span.turns <= MOST_ROUNDS:
            result[-1] = Span(result[-1].turns * span.turns, result[-1].stride)
        elif span.turns > 1 or (keeps_first and not result):
            result.append(span)
    return result or [Span(1, 0)]


def _with_repeats(spans: Sequence[Span]) -> tuple[int, list[Span]]:
    first, *others = spans
    if first.stride == 0 and first.turns <= MOST_REPEATS:
        return first.turns, simplified(others)
    return 1, simplified(spans)


def fits_a_stream(spans: Sequence[Span]) -> bool:
    return len(_with_repeats(spans)[1]) <= DIMENSIONS


def start(stream: int, place: str, spans: Sequence[Span], writes: bool = False) -> str:
    """Spans are innermost first."""
    repeats, spans = (1, simplified(spans)) if writes else _with_repeats(spans)
    statements, travelled = [], 0
    for index, (turns, stride) in enumerate(spans):
        setting = DIMENSION.const({"last": turns - 1, "step": (stride - travelled) % (1 << 16)})
        remark = f"f{stream}: {turns} turns, {stride} apart"
        statements.append(
            _statement(Action.DIMENSION, 4 * stream + index, hex(setting.as_bits()), remark)
        )
        travelled += (turns - 1) * stride
    mode = START.const({"top": len(spans) - 1, "writes": writes, "repeats": repeats - 1})
    value = f"{mode.as_bits():#x} + ({place})"
    return lines(*statements, _statement(Action.START, 4 * stream, value, f"start f{stream}"))


def repeat(rounds: int, body: Sequence[str]) -> list[str]:
    if rounds <= 1:
        return list(body) * rounds
    loop = f".insn r {Opcode.STREAM.value}, {Action.REPEAT.value}, {len(body) - 1}, x0, t0, x0"
    return [f"li t0, {rounds - 1}", loop, *body]


def keeping_nan(name: str) -> str:
    """The start of `fminm.s` or `fmaxm.s`, which its three registers follow."""
    return f".insn r {Opcode.OP_FP.value}, {2 + (name == 'max')}, 0x14,"


def streaming(assembly: Sequence[str], floats: Mapping[str, str], rounds: int = 1) -> str:
    """Runs with streams on. Each of `floats` is C for a value that the assembly calls `%[name]`."""
    if rounds > 1:
        assembly = [f"li t1, {rounds}", "1:", *assembly, "addi t1, t1, -1", "bnez t1, 1b"]
    text = [f"csrwi {Csr.STREAMS.value}, 1", *assembly, f"csrwi {Csr.STREAMS.value}, 0"]
    used = {"f0", "f1", "f2", *re.findall(r"\bf\d+\b", " ".join(text))}
    inputs = ", ".join(f'[{name}] "f"({value})' for name, value in floats.items())
    clobbers = ", ".join(f'"{name}"' for name in (*sorted(used), "t0", "t1", "memory"))
    return braces(
        "",
        "__asm__ volatile(",
        *(f'    "{it}\\n"' for it in text),
        f"    : : {inputs} : {clobbers});",
    )
