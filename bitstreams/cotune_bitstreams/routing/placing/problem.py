"""A packed design as the lines of integers that the placer reads. `problem.h` has their order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain, count

from cotune_bitstreams.routing.placing import estimates
from cotune_bitstreams.routing.placing.packed import Cell, Packed, Pin
from cotune_bitstreams.routing.placing.units import Unit, units_of
from cotune_bitstreams.routing.scripts.export import FLIP_FLOP, LUT

_FAST_BUFFER = "fast_buffer"
_Record = Sequence[int]


class Problem:
    """A point is where pins lie: each part of each unit in turn, and then each fixed pin."""

    def __init__(self, design: Packed) -> None:
        self._design, self._units = design, units_of(design)
        parts = [part for unit in self._units for part in unit.parts]
        self._points: dict[Cell | Pin, int] = {
            cell: point for point, part in enumerate(parts) for cell in part.zs
        }
        self._fixed = [Pin(cell, port) for cell in design.cells for port in cell.pins]
        self._points |= zip(self._fixed, count(len(parts)))
        self._keys: dict[Hashable, int] = defaultdict(count(1).__next__, {None: 0})
        timed = filter(estimates.is_timed, design.cells)
        self._timed = {cell: number for number, cell in enumerate(timed)}

    def text(self) -> str:
        design, chip = self._design, self._design.chip
        numbers, successors = {site: n for n, site in enumerate(chip.sites)}, chip.successors()
        buffers = (it for it in design.cells if it.name.endswith(_FAST_BUFFER))
        fast = {net for it in buffers for net in it.outputs.values()}
        tables: list[Iterable[_Record]] = [
            (
                (it.kind, it.column, it.row, numbers[successors[it]] if it in successors else -1)
                for it in chip.sites
            ),
            map(self._unit, self._units),
            (chip.place_of(cell.pins[port]) for cell, port in self._fixed),
            self._nets(),
            (
                (estimates.launch_ps(it), not fast.isdisjoint(estimates.clocks_of(it)))
                for it in self._timed
            ),
            self._wires(),
        ]
        counted = ([(len(it),), *it] for it in map(list, tables))
        return "".join(" ".join(f"{n:d}" for n in it) + "\n" for it in chain(*counted))

    def bels(self, solution: str) -> dict[str, str]:
        """Of each cell, from the placer's lines of a form and its sites."""
        chip, bels = self._design.chip, {}
        for unit, line in zip(self._units, solution.splitlines(), strict=True):
            form, *sites = map(int, line.split())
            for part, site in zip(unit.parts, sites, strict=True):
                for cell, z in part.zs.items():
                    bels[cell.name] = chip.bel(chip.sites[site], z + unit.forms[form].shift)
        return bels

    def _unit(self, unit: Unit) -> _Record:
        record = [unit.kind, len(unit.parts), len(unit.forms)]
        for part in unit.parts:
            record += (self._keys[it] for it in (part.clock, part.controls, part.write))
        return [*record, *chain(*(it.claims for it in unit.forms))]

    def _point(self, pin: Pin) -> int | None:
        """None if nextpnr is left to place its cell."""
        return self._points.get(pin.cell, self._points.get(pin))

    def _nets(self) -> Iterator[_Record]:
        for driver, loads in self._design.signals():
            points = sorted(
                {it for pin in (driver, *loads) if (it := self._point(pin)) is not None}
            )
            if len(points) > 1 and not _is_dedicated(driver, loads[0]):
                yield len(points), *points

    def _wires(self) -> Iterator[_Record]:
        for driver, loads in self._design.signals():
            for load in loads:
                start, end = self._point(driver), self._point(load)
                if (
                    start is None
                    or end is None
                    or not {driver.cell, load.cell} <= self._timed.keys()
                ):
                    continue
                is_direct = _is_dedicated(driver, load) or (start == end and _is_inner(load))
                cells = self._timed[driver.cell], self._timed[load.cell]
                yield *cells, start, end, *estimates.input_ps(*load), is_direct, len(loads)


def _is_dedicated(driver: Pin, load: Pin) -> bool:
    return load.port == "CIN" or driver.port[1:5] == "COUT"


def _is_inner(load: Pin) -> bool:
    """Whether a slice reaches the pin without the fabric's wires."""
    return load.port == "D" if load.cell.kind == FLIP_FLOP else load.cell.kind != LUT
