"""Rough delays of packed cells, in picoseconds. They only guide: figures come from the route."""

from collections.abc import Collection
from typing import NamedTuple

from cotune_bitstreams.routing.placing.packed import Cell
from cotune_bitstreams.routing.scripts import export


class _Delays(NamedTuple):
    launch: int  # from its clock, if it has one
    setup: int
    through: int


_DELAYS = {
    export.LUT: _Delays(1190, 550, 130),
    export.FLIP_FLOP: _Delays(350, 100, 0),
    export.CARRY: _Delays(0, 0, 450),
    export.MUX: _Delays(0, 0, 250),
    export.HALF_RAM: _Delays(2450, 600, 0),
    export.RAM: _Delays(2450, 600, 0),
    export.DSP: _Delays(330, 330, 2800),
    export.PROCESSORS: _Delays(1500, 1040, 0),
}
_CARRY_IN, _MULTIPLIER, _BUFFERED_RAM = 120, 1400, 880


def is_timed(cell: Cell) -> bool:
    return cell.kind in _DELAYS


def clocks_of(cell: Cell) -> Collection[str]:
    if cell.kind == export.DSP and not any(it.endswith("REG") for it in cell.flags):
        return ()
    return [net for port, net in cell.inputs.items() if port == "CK" or "CLK" in port]


def launch_ps(cell: Cell) -> int:
    """0 if no path starts at it."""
    if not clocks_of(cell):
        return 0
    if {"DOA_REG", "DOB_REG"} & set(cell.flags):
        return _BUFFERED_RAM
    is_bare = cell.kind == export.DSP and "PREG" not in cell.flags
    return _DELAYS[cell.kind].launch + _MULTIPLIER * is_bare


def input_ps(cell: Cell, port: str) -> tuple[int, bool]:
    """Through the cell or before its clock, and whether the path ends there."""
    delays = _DELAYS[cell.kind]
    if not clocks_of(cell) or (cell.kind == export.LUT and port[0] == "A"):
        return _CARRY_IN if port == "CIN" else delays.through, False
    is_bare = cell.kind == export.DSP and port[0] in "ABCD" and f"{port[0]}REG" not in cell.flags
    return delays.setup + _MULTIPLIER * (is_bare and port[1].isdigit()), True
