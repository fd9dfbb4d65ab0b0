"""Moves values without changing them: transpose, slice, pad, concatenate, upsample and the like."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.c_text import braces, lines
from cotune_sw.kernels.machine import DATA_CACHE_BYTES
from cotune_sw.operators import DType, Shape, Standalone, image_shape
from cotune_sw.standalone.loops import Loop, nest, step_function

_LINE_BYTES = 64
_WORD = "typedef uint32_t __attribute__((may_alias)) LOCAL(word);"


@dataclass(frozen=True, eq=False)
class Move:
    """Runs one loop nest from each of `starts`. Pairs of numbers are (output, source)."""

    source: int | np.ndarray  # an input's position, or constant values
    loops: tuple[Loop, ...]
    starts: np.ndarray  # int32, n × 2

    @staticmethod
    def of(source: int | np.ndarray, targets: np.ndarray, origins: np.ndarray) -> Move:
        """Finds the loops in a list of positions. What has no pattern stays a table."""
        loops: list[Loop] = []
        while len(targets) > 1:
            steps = np.diff(targets), np.diff(origins)
            breaks = np.flatnonzero((steps[0] != steps[0][0]) | (steps[1] != steps[1][0])) + 1
            turns = math.gcd(int(np.gcd.reduce(breaks)), len(targets))
            if turns == 1:
                break
            loops.insert(0, Loop(turns, (int(steps[0][0]), int(steps[1][0]))))
            targets, origins = targets[::turns], origins[::turns]
        return Move(source, tuple(loops), np.stack([targets, origins], axis=1).astype(np.int32))

    def positions(self, side: int) -> np.ndarray:
        """Of every value that it moves: in the output if `side` is 0, else in the source."""
        positions = self.starts[:, side]
        for turns, steps in self.loops:
            positions = np.add.outer(positions, np.arange(turns, dtype=np.int32) * steps[side])
        return positions.ravel()


@dataclass(frozen=True, eq=False)
class Copy(Standalone):
    """Each output value is one value of an input or a constant. The moves cover the output."""

    type: str
    dtype: DType
    input_sizes: tuple[int, ...]
    shape: tuple[int, ...]
    moves: tuple[Move, ...]

    @property
    def input_shape(self) -> Shape:
        return image_shape(self.shape)

    @property
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        return tuple((self.dtype, size) for size in self.input_sizes)

    @property
    def output(self) -> tuple[DType, int]:
        return self.dtype, math.prod(self.shape)

    @property
    def rough_cycles(self) -> int:
        return 6 * math.prod(self.shape)

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        result = np.empty(math.prod(self.shape), self.dtype.value)
        for move in self.moves:
            source = inputs[move.source] if isinstance(move.source, int) else move.source
            result[move.positions(0)] = source[move.positions(1)]
        return result

    def kernel(self, unroll: int | None) -> Kernel:
        constants = bytearray()
        body = [self._move_code(move, unroll, constants) for move in self.moves]
        title = f"{self.dtype} copy, {math.prod(self.shape)} values"
        source = step_function(title, len(self.input_sizes), lines(*body), [_WORD])
        return Kernel(source, bytes(constants))

    def _move_code(self, move: Move, unroll: int | None, constants: bytearray) -> str:
        def stored(values: np.ndarray) -> str:
            offset = len(constants)
            constants.extend(values.tobytes() + bytes(-values.nbytes % 4))
            return f"(const void *)((const char *)constants + {offset})"

        unit_bytes = self.dtype.size_bytes
        if unroll and (words := self._in_words(move)):
            move, unit_bytes = words, 4
        loops = _reading_in_order(move.loops, unit_bytes) if unroll else move.loops
        unit = "LOCAL(word)" if unit_bytes == 4 else "int8_t"
        source = f"input{move.source}" if isinstance(move.source, int) else stored(move.source)
        starts = ("start[0]", "start[1]") if len(move.starts) > 1 else move.starts[0]
        body = lines(
            f"{unit} *to = ({unit} *)output + {starts[0]};",
            f"const {unit} *from = (const {unit} *){source} + {starts[1]};",
            nest(loops, ["to", "from"], [f"{unit} x$ = {{1}};", "{0} = x$;"], unroll or 1),
        )
        if len(move.starts) == 1:
            return braces("", body)
        table = f"const int32_t *start = {stored(move.starts)}, *end = start + {move.starts.size}"
        return braces(f"ROLLED for ({table}; start != end; start += 2)", body)

    def _in_words(self, move: Move) -> Move | None:
        """The same move of bytes, four at a time, if every access is then aligned."""
        if self.dtype.size_bytes != 1 or not move.loops:
            return None
        *outer, inner = move.loops
        if inner.steps == (1, 0) and isinstance(move.source, np.ndarray) and move.source.size == 1:
            move = replace(move, source=move.source.repeat(4))
        elif inner.steps != (1, 1):
            return None
        # Instances lie back to back, so a tensor is aligned only as far as its size is.
        sizes = (math.prod(self.shape), *self.input_sizes, inner.turns)
        steps = [step for loop in outer for step in loop.steps]
        if any(number % 4 for number in (*sizes, *steps)) or (move.starts % 4).any():
            return None
        loops = [Loop(turns, tuple(step // 4 for step in steps)) for turns, steps in outer]
        return Move(move.source, (*loops, Loop(inner.turns // 4, inner.steps)), move.starts // 4)


def _reading_in_order(loops: tuple[Loop, ...], unit_bytes: int) -> tuple[Loop, ...]:
    """Scatters the writes instead of the reads, where each read would miss the cache."""
    if not loops:
        return loops
    turns, (_, step) = loops[-1]
    if turns * min(abs(step) * unit_bytes, _LINE_BYTES) <= DATA_CACHE_BYTES // 2:
        return loops
    return tuple(sorted(loops, key=lambda loop: -abs(loop.steps[1])))
