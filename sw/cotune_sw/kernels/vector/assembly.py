"""Vector instructions as C statements. The compiler never sees a vector register."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cotune_sw.c_text import lines
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.operators import DType

MACRO = """\
#ifndef VECTOR
#define VECTOR_TEXT(text) ".option push\\n.option arch, +zve32f\\n" text "\\n.option pop"
#define VECTOR(text, ...) __asm__ volatile(VECTOR_TEXT(text) : : __VA_ARGS__ : "memory")
#endif"""

_SHIFTS = ("vsll", "vsrl", "vsra")
_WITH_IMMEDIATE = ("vadd", "vand", "vor", "vxor")


@dataclass(frozen=True)
class Group:
    """A group of vector registers."""

    first: int

    def __str__(self) -> str:
        return f"v{self.first}"


Operand = Group | int | str  # a string is a C expression


class Code:
    """Statements in the order in which they run, on 32-bit elements."""

    def __init__(self, schedule: Vectored, dtype: DType) -> None:
        self._schedule, self.dtype = schedule, dtype
        self.widens = dtype.size_bytes == 1  # its elements are bytes in memory
        self._lines: list[str] = []

    def __str__(self) -> str:
        return lines(*self._lines)

    def add(self, *statements: str) -> None:
        self._lines += statements

    def set_length(self, length: int | str) -> None:
        self._emit(f"vsetvli x0, %0, {self._vtype(32)}", f'"r"({length})')

    def apply(self, name: str, target: Group, source: Group, operand: Operand) -> None:
        suffix, text, constraint = _operand(name, operand)
        self._emit(f"{name}.v{suffix} {target}, {source}, {text}", constraint)

    def each(self, name: str, groups: Sequence[Group], operand: Operand) -> None:
        """In place."""
        for group in groups:
            self.apply(name, group, group, operand)

    def accumulate(self, target: Group, source: Group, factor: Operand) -> None:
        name = "vfmacc" if self.dtype.is_floating else "vmacc"
        suffix, text, constraint = _operand(name, factor)
        self._emit(f"{name}.v{suffix} {target}, {text}, {source}", constraint)

    def move(self, target: Group, operand: Operand, name: str = "vmv") -> None:
        suffix, text, constraint = _operand(name, operand)
        self._emit(f"{name}.v.{suffix} {target}, {text}", constraint)

    def load(self, target: Group, address: str, bits: int = 32) -> None:
        self._emit(f"vle{bits}.v {target}, (%0)", f'"r"({address})')

    def store(self, source: Group, address: str, bits: int = 32) -> None:
        self._emit(f"vse{bits}.v {source}, (%0)", f'"r"({address})')

    def fetch_each(
        self, addresses: Sequence[str], spare: Sequence[Group], use: Callable[[int, Group], None]
    ) -> None:
        """Loads elements as words, each vector while the one before is in use."""
        words = spare[:2]

        def begin(index: int) -> None:
            if self.widens and index < len(addresses):
                self.load(spare[2], addresses[index], 8)

        def complete(index: int) -> None:
            if index < len(addresses) and self.widens:
                self.widen(words[index % 2], spare[2])
            elif index < len(addresses):
                self.load(words[index % 2], addresses[index])

        begin(0)
        complete(0)
        begin(1)
        for index in range(len(addresses)):
            complete(index + 1)
            begin(index + 2)
            use(index, words[index % 2])

    def widen(self, target: Group, source: Group) -> None:
        self._emit(f"vsext.vf4 {target}, {source}")

    def store_elements(self, groups: Sequence[Group], addresses: Sequence[str]) -> None:
        """Ruins the groups. In int8 it leaves the elements' size at a byte."""
        for bits in (16, 8) if self.widens else ():
            self._emit(f"vsetvli x0, x0, {self._vtype(bits)}")
            for group in groups:
                self._emit(f"vnsra.wi {group}, {group}, 0")
        for group, address in zip(groups, addresses, strict=True):
            self.store(group, address, 8 * self.dtype.size_bytes)

    def _vtype(self, bits: int) -> str:
        quarters = self._schedule.lmul * bits // 8
        return f"e{bits}, {f'm{quarters // 4}' if quarters >= 4 else f'mf{4 // quarters}'}, tu, ma"

    def _emit(self, text: str, constraint: str = "") -> None:
        self._lines.append(f'VECTOR("{text}", {constraint});')


def _operand(name: str, operand: Operand) -> tuple[str, str, str]:
    """The last letter of the instruction's name, the operand's text, and its constraint."""
    if isinstance(operand, Group):
        return "v", str(operand), ""
    if name.startswith("vf"):
        return "f", "%0", f'"f"({operand})'
    is_short = isinstance(operand, int) and (
        name in _SHIFTS or (name in (*_WITH_IMMEDIATE, "vmv") and -16 <= operand < 16)
    )
    return ("i", str(operand), "") if is_short else ("x", "%0", f'"r"((int32_t)({operand}))')


def allocate(schedule: Vectored, *counts: int) -> list[list[Group]]:
    """So many lists of groups."""
    if sum(counts) * schedule.lmul > 32:
        raise Unsupported(
            f"it needs {sum(counts)} groups of {schedule.lmul} registers; there are 32"
        )
    groups = map(Group, range(0, 32, schedule.lmul))
    return [[next(groups) for _ in range(count)] for count in counts]


def check_length(schedule: Vectored, elements: int) -> None:
    if elements > schedule.most_elements:
        raise Unsupported(f"a vector holds {schedule.most_elements} elements, not {elements}")


def beats(schedule: Vectored, elements: int) -> int:
    """The cycles of an instruction on the lanes."""
    return math.ceil(elements / schedule.lanes)


def load_cycles(dtype: DType, elements: int) -> float:
    """For which a load or store holds the core, with the making of its address."""
    size_bytes = elements * dtype.size_bytes
    return 2 + math.ceil(size_bytes / 8) * (1.8 if size_bytes % 8 else 1)
