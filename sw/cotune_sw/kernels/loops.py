"""Loop nests that walk several arrays at once."""

import itertools
from collections.abc import Sequence

from cotune_sw.c_text import braces, lines
from cotune_sw.operators import Operand
from cotune_sw.shapes import Loop


def nest(
    loops: Sequence[Loop],
    pointers: Sequence[str],
    statements: Sequence[str],
    unroll: int,
) -> str:
    """Runs `statements` for each element, outermost loop first.

    `pointers` names each array's variable, in the order of `Loop.steps`, and the loops move them.
    In the statements `{0}` is the element of the first array; `$` tells unrolled copies apart.
    """
    *outer, inner = loops or [Loop(1, (0,) * len(pointers))]

    def elements(count: int) -> str:
        places = [
            [f"{name}[{lane * step}]" for name, step in zip(pointers, inner.steps, strict=True)]
            for lane in range(count)
        ]
        # Each statement runs for all copies in turn, so that none waits for the one before.
        return lines(
            *(
                _filled(statement, places[lane], lane)
                for statement in statements
                for lane in range(count)
            )
        )

    turns, rest = divmod(inner.turns, unroll)
    stride = tuple(step * unroll for step in inner.steps)
    body = _repeated(Loop(turns, stride), pointers, elements(unroll)) if turns else ""
    body = lines(body, braces("", elements(rest)) if rest else "")
    moved = tuple(step * turns for step in stride)
    for loop in reversed(outer):
        steps = tuple(step - done for step, done in zip(loop.steps, moved, strict=True))
        body = _repeated(Loop(loop.turns, steps), pointers, body)
        moved = tuple(step * loop.turns for step in loop.steps)
    return body


def _filled(statement: str, places: Sequence[str], lane: int) -> str:
    for index, place in enumerate(places):
        statement = statement.replace(f"{{{index}}}", place)
    return statement.replace("$", str(lane))


def _repeated(loop: Loop, pointers: Sequence[str], body: str) -> str:
    advance = (
        f"{name} += {step}; PIN({name});"
        for name, step in zip(pointers, loop.steps, strict=True)
        if step
    )
    return braces(f"ROLLED for (int left = {loop.turns}; left; left--)", body, *advance)


def locate(operands: Sequence[Operand], constants: bytes = b"") -> tuple[list[str], bytes]:
    """C for each operand's address, and `constants` with the constant operands behind them."""
    addresses, inputs = [], itertools.count()
    for operand in operands:
        if operand.values is None:
            addresses.append(f"input{next(inputs)}")
        else:
            addresses.append(f"(const void *)((const char *)constants + {len(constants)})")
            constants += operand.values.tobytes() + bytes(-operand.values.nbytes % 4)
    return addresses, constants
