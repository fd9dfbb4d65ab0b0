"""Loop nests over a result and its operands, in bytes."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cotune_sw.drivers.commands import Operand
from cotune_sw.kernel import Unsupported
from cotune_sw.shapes import Loop

_MOST_WALKS = 256  # each takes commands of its own in every tile
_LONGEST_PERIOD = 64


class Walk(NamedTuple):
    """`places` and each loop's steps are for the result, then for each operand."""

    places: tuple[Operand, ...]
    loops: tuple[Loop, ...]  # outermost first


def merged(loops: Sequence[Loop]) -> tuple[Loop, ...]:
    """The same positions in the same order, in as few loops as possible."""
    result: list[Loop] = []
    for loop in loops:
        if result and result[-1].steps == tuple(loop.turns * step for step in loop.steps):
            result[-1] = Loop(result[-1].turns * loop.turns, loop.steps)
        elif loop.turns > 1:
            result.append(loop)
    return tuple(result)


def spread(walk: Walk, array: int, pixel_bytes: int, gap_bytes: int) -> Walk:
    """The walk when one of its arrays has a gap after each pixel. Raises `Unsupported`."""
    pixel, first = divmod(walk.places[array].offset, pixel_bytes)
    lowest = highest = first  # of the bytes that it visits within a pixel
    loops = []
    for turns, steps in (part for it in walk.loops for part in _by_pixel(it, array, pixel_bytes)):
        pixels = int(steps[array] / pixel_bytes)
        reach = (turns - 1) * (steps[array] - pixels * pixel_bytes)
        lowest, highest = lowest + min(reach, 0), highest + max(reach, 0)
        step = steps[array] + pixels * gap_bytes
        loops.append(Loop(turns, (*steps[:array], step, *steps[array + 1 :])))
    if lowest < 0 or highest >= pixel_bytes:
        raise Unsupported("its loops do not keep to the pixels of a tensor with gaps")
    places = list(walk.places)
    places[array] = places[array].moved(pixel * gap_bytes)
    return Walk(tuple(places), tuple(loops))


def _by_pixel(loop: Loop, array: int, pixel_bytes: int) -> list[Loop]:
    """A loop that runs through whole pixels, as one over the pixels and one within each."""
    inner, rest = divmod(pixel_bytes, abs(loop.steps[array]) or pixel_bytes)
    if rest or inner == 1 or loop.turns <= inner or loop.turns % inner:
        return [loop]
    outer = Loop(loop.turns // inner, tuple(inner * step for step in loop.steps))
    return [outer, Loop(inner, loop.steps)]


def regular_parts(starts: np.ndarray) -> list[tuple[np.ndarray, tuple[Loop, ...]]]:
    """A table of positions, one row each, as a few first positions with loops from there."""
    parts = list(itertools.islice(_parts(starts.astype(np.int64)), _MOST_WALKS + 1))
    if len(parts) > _MOST_WALKS:
        raise Unsupported("its values move in no pattern that a few loops could follow")
    return parts


def _parts(starts: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[Loop, ...]]]:
    while len(starts) > 1:
        period, turns = _longest_repetition(starts)
        loop = Loop(turns, tuple((starts[period] - starts[0]).tolist()))
        yield from ((first, (loop, *loops)) for first, loops in _parts(starts[:period]))
        starts = starts[period * turns :]
    if len(starts):
        yield starts[0], ()


def _longest_repetition(starts: np.ndarray) -> tuple[int, int]:
    """The period and the turns that cover the most of the table's beginning."""
    count = len(starts)
    periods = {
        *range(1, _LONGEST_PERIOD),
        *(count // it for it in range(2, 1024) if count % it == 0),
    }
    best = (1, 2)
    for period in sorted(it for it in periods if 0 < it <= count // 2):
        # Most periods fail at once, so a long table is first tried on its beginning.
        for length in (4 * period, count):
            shifts = starts[period:length] - starts[: min(length, count) - period]
            breaks = np.flatnonzero((shifts != shifts[0]).any(axis=1))
            if len(breaks):
                break
        turns = 1 + int(breaks[0] if len(breaks) else len(shifts)) // period
        if turns > 1 and period * turns > best[0] * best[1]:
            best = (period, turns)
    return best
