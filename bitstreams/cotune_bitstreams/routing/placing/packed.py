"""A design as nextpnr has packed it, and the sites of its chip."""

import enum
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cotune_bitstreams.routing.scripts.export import DSP, LUT, RAM

ROW_Z = 16  # a slice has four rows, each a pair of LUTs and two flip-flops, this far apart in z
_SLICE_Z = 4 * ROW_Z
_BLOCK_ROWS = 5  # of a tile with two DSPs, or with a block RAM
_CONSTANT = "$PACKER_"


class Kind(enum.IntEnum):
    """Of site, as the placer's C++ numbers them."""

    SLICE = 0
    MEMORY_SLICE = 1  # it takes all that a slice does
    DSP = 2
    RAM = 3


@dataclass(eq=False)
class Cell:
    name: str
    kind: str
    inputs: Mapping[str, str]  # the net on each port
    outputs: Mapping[str, str]
    flags: Sequence[str]  # the attributes and parameters that are set
    pins: Mapping[str, Sequence[int]] = field(default_factory=dict)  # tiles, if it is fixed


class Pin(NamedTuple):
    cell: Cell
    port: str


class Site(NamedTuple):
    kind: Kind
    column: int  # in switch boxes, which is what a wire's length counts
    row: int
    tile: tuple[int, int]  # in nextpnr's grid
    z: int  # of its first cell there


class Packed:
    def __init__(self, text: bytes) -> None:
        exported = json.loads(text)
        self.cells = [Cell(name, **it) for name, it in exported["cells"].items()]
        self.drivers = {net: Pin(it, port) for it in self.cells for port, net in it.outputs.items()}
        self.loads: dict[str, list[Pin]] = defaultdict(list)
        for cell in self.cells:
            for port, net in cell.inputs.items():
                self.loads[net].append(Pin(cell, port))
        self.chip = Chip(exported["bels"])

    def driver(self, cell: Cell, port: str) -> Pin | None:
        return self.drivers.get(cell.inputs.get(port, ""))

    def signals(self) -> Iterator[tuple[Pin, list[Pin]]]:
        """The nets that run on the fabric's wires from one place: no constant and no clock."""
        for net, driver in self.drivers.items():
            if not net.startswith(_CONSTANT) and not driver.cell.kind.startswith("BUFG"):
                yield driver, self.loads[net]


class Chip:
    def __init__(self, bels: Sequence[Sequence[Any]]) -> None:
        self._bels = {(x, y, z): name for name, _, x, y, z, _ in bels}
        self._xs = sorted({x for x, _, _ in self._bels})
        self._ys = sorted({y for _, kind, _, y, _, _ in bels if kind == LUT})
        self.sites: list[Site] = []
        for _, kind, x, y, z, is_memory in bels:
            column, row = self.place_of((x, y))
            if kind == LUT and z % _SLICE_Z == 0:
                own = Kind.MEMORY_SLICE if is_memory else Kind.SLICE
                self.sites.append(Site(own, column, row, (x, y), z))
            elif kind == RAM:
                self.sites.append(Site(Kind.RAM, column, row - _BLOCK_ROWS // 2, (x, y), 0))
            elif kind == DSP:
                is_upper = any((x, y, lower) in self._bels for lower in range(z))
                self.sites.append(Site(Kind.DSP, column, row - 1 - 2 * is_upper, (x, y), z))

    def place_of(self, tile: Sequence[int]) -> tuple[int, int]:
        """The nearest column and row with a site."""
        x, y = (
            round(np.interp(it, known, range(len(known))))
            for it, known in zip(tile, (self._xs, self._ys), strict=True)
        )
        return x, y

    def bel(self, site: Site, z: int) -> str:
        return self._bels[(*site.tile, site.z + z)]

    def successors(self) -> dict[Site, Site]:
        """The site that each one's carry or cascade goes on to."""

        def lane(site: Site) -> tuple[int, int]:
            return site.column, site.z * (site.kind < Kind.DSP)

        upwards = sorted(self.sites, key=lambda it: (lane(it), -it.row))
        return {
            below: above
            for below, above in itertools.pairwise(upwards)
            if lane(below) == lane(above)
            and below.row - above.row <= (1 if below.kind < Kind.DSP else _BLOCK_ROWS)
        }
