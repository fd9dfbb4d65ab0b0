"""Straight-line code, ordered so that an in-order core rarely waits for a result.

The compiler knows nothing of this core's latencies, and left alone it regroups unrolled sums
until they spill. So statements are ordered here, and each result is pinned in its place.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cotune_sw.c_text import lines
from cotune_sw.kernels.machine import LOAD_LATENCY

_LOOKAHEAD = 24


class _Statement(NamedTuple):
    text: str
    result: str | None
    operands: tuple[str, ...]
    latency: int
    is_new: bool  # its result takes one more register


class StraightLine:
    """Collects statements on variables of one C type, of which `registers` fit at a time.

    `declared` names variables that exist before and after this code.
    """

    def __init__(self, value_type: str, registers: int, declared: Sequence[str] = ()) -> None:
        self.value_type = value_type
        self._pin = "PIN_FLOAT" if value_type == "float" else "PIN"
        self._registers = registers
        self._outer = frozenset(declared)
        self._declared = set(declared)
        self._statements: list[_Statement] = []

    def __contains__(self, name: str) -> bool:
        return name in self._declared

    def assign(self, name: str, expression: str, *operands: str, latency: int = 1) -> str:
        """Declares or updates `name`. `operands` are the variables in `expression`."""
        is_new = name not in self._declared
        self._declared.add(name)
        text = (
            f"{self.value_type + ' ' if is_new else ''}{name} = {expression}; {self._pin}({name});"
        )
        self._statements.append(_Statement(text, name, operands, latency, is_new))
        return name

    def load(self, name: str, place: str, *operands: str) -> str:
        """Reads memory, unless `name` already holds it."""
        return name if name in self else self.assign(name, place, *operands, latency=LOAD_LATENCY)

    def emit(self, text: str, *operands: str, changes: str | None = None, latency: int = 1) -> None:
        """Any other statement, such as a store."""
        if text:
            self._statements.append(_Statement(text, changes, operands, latency, False))

    def text(self) -> str:
        """The statements in the order given, except that later ones fill what would be stalls."""
        pending, ordered = list(self._statements), []
        uses_left = Counter(name for statement in pending for name in statement.operands)
        ready_at: Counter[str] = Counter()
        live, cycle = len(self._outer), 0
        while pending:
            statement = pending.pop(_next(pending, ready_at, cycle, live < self._registers))
            cycle = max([cycle, *(ready_at[name] for name in statement.operands)])
            if statement.result:
                ready_at[statement.result] = cycle + statement.latency
            cycle += 1
            uses_left.subtract(statement.operands)
            dead = {name for name in statement.operands if not uses_left[name]} - self._outer
            live += statement.is_new - len(dead)
            ordered.append(statement.text)
        return lines(*ordered)


def _next(pending: list[_Statement], ready_at: Counter[str], cycle: int, has_room: bool) -> int:
    """The first statement that can start now without passing one that it depends on, or else 0."""
    written: set[str | None] = set()
    read: set[str] = set()
    for index, statement in enumerate(pending[:_LOOKAHEAD]):
        if (
            (has_room or index == 0 or not statement.is_new)
            and statement.result not in read
            and all(name not in written and ready_at[name] <= cycle for name in statement.operands)
        ):
            return index
        written.add(statement.result)
        read.update(statement.operands)
    return 0
