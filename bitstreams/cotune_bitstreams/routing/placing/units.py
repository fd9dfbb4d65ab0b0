"""Groups cells into units that move whole, by the rules of a 7-series slice.

A unit says what it claims of each of its sites. Units share a site if their claims are disjoint
and their keys agree, and the placer knows no more of a slice than that.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cotune_bitstreams.routing.placing.packed import ROW_Z, Cell, Kind, Packed
from cotune_bitstreams.routing.scripts.export import CARRY, DSP, FLIP_FLOP, HALF_RAM, LUT, MUX, RAM

# What can be claimed of a slice's first row. The other rows have the next three bits of each.
LUTS, FIRST_FLIP_FLOP, SECOND_FLIP_FLOP, _BYPASS, _OUTPUT_MUX = (1 << 4 * it for it in range(5))
_CARRY_CHAIN, EVERY_ROW = 1 << 20, 0b1111
_ROWS = range(4)
# Within a row, or within a block RAM's tile.
_LUT6_Z, _LUT5_Z, _FIRST_Z, _SECOND_Z, _F7_Z, _F8_Z, _CARRY_Z = 0, 1, 2, 3, 7, 8, 15
_RAM_Z, _HALF_RAM_ZS = 1, (9, 5)
_CASCADES = ("CO3", "ACOUT", "BCOUT", "PCOUT", "CASCADEOUT")
_MEMORY, _SHIFT_REGISTER = "X_LUT_AS_DRAM", "X_LUT_AS_SRL"
_MEMORY_LUT = re.compile(r"(?P<memory>.*)/(?P<role>ADDR|DPR|SP|DP)(?P<number>\d?)(_\d)?")


@dataclass(eq=False)
class Part:
    """What a unit has in one site."""

    zs: dict[Cell, int] = field(default_factory=dict)
    claims: int = 0
    # The keys; None agrees with any.
    clock: Hashable = None
    controls: Hashable = None  # of its flip-flops
    write: Hashable = None  # of its shift registers or memories

    def add(self, cell: Cell, row: int, z: int, claims: int) -> None:
        self.zs[cell] = ROW_Z * row + z
        self.claims |= claims << row


class Form(NamedTuple):
    """One way in which a unit can lie in its sites."""

    claims: Sequence[int]  # of each
    shift: int  # of its cells' z


class Unit(NamedTuple):
    kind: Kind
    parts: Sequence[Part]  # in consecutive sites, upwards
    forms: Sequence[Form]


def units_of(design: Packed) -> list[Unit]:
    return _Grouping(design).units()


class _Grouping:
    def __init__(self, design: Packed) -> None:
        self._design, self._grouped = design, set[Cell]()

    def units(self) -> list[Unit]:
        """Larger groups take their cells first."""
        units = []
        for group in (self._blocks, self._carries, self._memories, self._trees, self._singles):
            for unit in group():
                self._grouped.update(cell for part in unit.parts for cell in part.zs)
                units.append(unit)
        return units

    def _left(self, kind: str) -> Iterator[Cell]:
        return (it for it in self._design.cells if it.kind == kind and it not in self._grouped)

    def _loads(self, cell: Cell, *ports: str) -> list[Cell]:
        nets = (net for port, net in cell.outputs.items() if port.startswith(ports))
        return [it.cell for net in nets for it in self._design.loads[net]]

    def _source(self, cell: Cell, port: str) -> Cell | None:
        return driver.cell if (driver := self._design.driver(cell, port)) else None

    def _chains(self, kind: str) -> list[list[Cell]]:
        above = {it: load for it in self._left(kind) for load in self._loads(it, *_CASCADES)}
        chains = [[it] for it in self._left(kind) if it not in above.values()]
        for chain in chains:
            while chain[-1] in above:
                chain.append(above[chain[-1]])
        return chains

    def _blocks(self) -> Iterator[Unit]:
        for chain in self._chains(DSP):
            yield _rigid(Kind.DSP, [Part({it: 0}, 1) for it in chain])
        for chain in self._chains(RAM):
            yield _rigid(Kind.RAM, [Part({it: _RAM_Z}, 0b11) for it in chain])
        for cell in self._left(HALF_RAM):
            halves = [Form([1 << half], z) for half, z in enumerate(_HALF_RAM_ZS)]
            yield Unit(Kind.RAM, [Part({cell: 0}, 1)], halves)

    def _carries(self) -> Iterator[Unit]:
        for chain in self._chains(CARRY):
            yield _rigid(Kind.SLICE, [self._carry(it) for it in chain])

    def _carry(self, cell: Cell) -> Part:
        part = Part()
        part.add(cell, 0, _CARRY_Z, _CARRY_CHAIN | _BYPASS * ("CYINIT" in cell.inputs))
        for row in _ROWS:
            for port, z in ((f"S{row}", _LUT6_Z), (f"DI{row}", _LUT5_Z)):
                if lut := self._source(cell, port):
                    part.add(lut, row, z, LUTS)
            self._leave_by_mux(part, cell, f"O{row}", row)
        return part

    def _memories(self) -> Iterator[Unit]:
        """The packer names each LUT of a memory after its place in the slice."""
        slices: dict[Hashable, dict[Cell, int]] = defaultdict(dict)
        readers: dict[Hashable, list[Cell]] = defaultdict(list)
        for cell in self._left(LUT):
            if _MEMORY in cell.flags and (name := _MEMORY_LUT.fullmatch(cell.name)):
                if name["role"] in ("SP", "DP"):
                    readers[_write_port(cell)].append(cell)
                else:
                    is_deep, number = "WA7" in cell.inputs, int(name["number"] or 0)
                    by_role = {"ADDR": 3 - number, "DPR": 1 - number if is_deep else number}
                    slices[name["memory"]][cell] = by_role[name["role"]]
        for rows in slices.values():
            waiting = readers[_write_port(next(iter(rows)))] if len(rows) == 1 else []
            rows |= {waiting.pop(0): row for row in _ROWS[:3] if waiting}
            yield _rigid(Kind.MEMORY_SLICE, [self._memory(rows)])

    def _memory(self, rows: dict[Cell, int]) -> Part:
        first = next(iter(rows))
        part = Part({}, EVERY_ROW * (LUTS | _BYPASS | _OUTPUT_MUX), first.inputs["CLK"])
        for cell, row in rows.items():
            part.add(cell, row, _LUT5_Z if "O5" in cell.outputs else _LUT6_Z, LUTS)
        if "WA7" in first.inputs:
            muxes = [it for cell in rows for it in self._loads(cell, "O6")]
            muxes += [
                it for mux in muxes for it in self._loads(mux, "OUT") if "WA8" in first.inputs
            ]
            for mux in muxes:
                row = part.zs[self._source(mux, "1") or mux] // ROW_Z
                part.add(mux, row, _F7_Z if self._source(mux, "1") in rows else _F8_Z, 0)
        else:
            for cell, row in rows.items():
                self._add_flip_flop(part, cell, "O6", row)
        return part

    def _trees(self) -> Iterator[Unit]:
        for is_wide in (True, False):
            for mux in self._left(MUX):
                if is_wide == any(it.kind == MUX for it in self._choices(mux)):
                    self._add_tree(part := Part(), mux, 0)
                    yield _sliding(Kind.SLICE, part, (0,) if is_wide else (0, 2))

    def _choices(self, mux: Cell) -> list[Cell]:
        return [it for port in "10" if (it := self._source(mux, port))]

    def _add_tree(self, part: Part, cell: Cell, row: int) -> int:
        """Returns its height in rows."""
        if cell.kind == LUT:
            part.add(cell, row, _LUT6_Z, LUTS)
            return 1
        lower, upper = self._choices(cell)
        half = self._add_tree(part, lower, row)
        self._add_tree(part, upper, row + half)
        part.add(cell, row, _F7_Z if half == 1 else _F8_Z, _BYPASS << half - 1)
        self._leave_by_mux(part, cell, "OUT", row + half - 1)
        return 2 * half

    def _singles(self) -> Iterator[Unit]:
        for cell in self._left(LUT):
            part, shifts = Part(), _SHIFT_REGISTER in cell.flags
            part.add(cell, 0, _LUT6_Z, LUTS | _BYPASS * ("DI2" in cell.inputs))
            if shifts:
                part.clock, part.write = cell.inputs["CLK"], cell.inputs.get("WE", "")
            self._add_flip_flop(part, cell, "O6", 0)
            yield _sliding(Kind.MEMORY_SLICE if shifts else Kind.SLICE, part, _ROWS)
        for cell in self._left(FLIP_FLOP):
            part = Part({cell: _FIRST_Z}, FIRST_FLIP_FLOP | _BYPASS, *_control_set(cell))
            second = SECOND_FLIP_FLOP | _BYPASS | _OUTPUT_MUX
            seconds = [Form([second << row], ROW_Z * row + _SECOND_Z - _FIRST_Z) for row in _ROWS]
            yield Unit(Kind.SLICE, [part], [*_sliding(Kind.SLICE, part, _ROWS).forms, *seconds])

    def _leave_by_mux(self, part: Part, cell: Cell, port: str, row: int) -> None:
        """Only a LUT has a pin of its own. The others' results share one for each row."""
        if port in cell.outputs:  # nextpnr counts it even if nothing reads it
            is_taken = self._add_flip_flop(part, cell, port, row)
            is_shared = len(self._loads(cell, port)) > 1
            part.claims |= (_OUTPUT_MUX << row) * (is_shared or not is_taken)

    def _add_flip_flop(self, part: Part, cell: Cell, port: str, row: int) -> bool:
        """Takes one that the port feeds, if the slice's others allow it."""
        for load, load_port in self._design.loads.get(cell.outputs.get(port, ""), ()):
            if load.kind == FLIP_FLOP and load_port == "D":
                clock, controls = _control_set(load)
                if part.clock in (None, clock) and part.controls in (None, controls):
                    part.add(load, row, _FIRST_Z, FIRST_FLIP_FLOP)
                    part.clock, part.controls = clock, controls
                    return True
        return False


def _control_set(cell: Cell) -> tuple[Hashable, Hashable]:
    return cell.inputs["CK"], (cell.inputs.get("CE"), cell.inputs.get("SR"), *sorted(cell.flags))


def _write_port(cell: Cell) -> Hashable:
    return frozenset(it for it in cell.inputs.items() if it[0].startswith(("W", "CLK")))


def _rigid(kind: Kind, parts: Sequence[Part]) -> Unit:
    return Unit(kind, parts, [Form([it.claims for it in parts], 0)])


def _sliding(kind: Kind, part: Part, rows: Sequence[int]) -> Unit:
    return Unit(kind, [part], [Form([part.claims << row], ROW_Z * row) for row in rows])
