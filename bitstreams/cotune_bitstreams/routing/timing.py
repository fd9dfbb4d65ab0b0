"""From Verilog to the frequency that its routed design allows."""

import gzip
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cotune_bitstreams.routing import nextpnr
from cotune_bitstreams.routing.delays import read_sdf
from cotune_bitstreams.routing.netlist import Netlist
from cotune_bitstreams.routing.nextpnr import Router
from cotune_bitstreams.routing.paths import TimingPath, worst_paths
from cotune_bitstreams.routing.processes import Progress
from cotune_bitstreams.routing.untimed_cells import add_untimed_cells
from cotune_hw.clocks import FAST_CLOCK


@dataclass(frozen=True)
class Timing:
    paths: tuple[TimingPath, ...]  # tightest first
    router_mhz: float  # by nextpnr alone, which leaves out the paths of cells without delays

    @property
    def mhz(self) -> float:
        """Of the system's clock."""
        return self.paths[0].system_mhz

    @property
    def by_clock(self) -> dict[str, TimingPath]:
        """The critical path of each."""
        return {path.clock: path for path in reversed(self.paths)}


@dataclass(frozen=True)
class Circuit:
    sources: Mapping[str, str]  # Verilog, by file name
    top: str
    part: str
    constraints: str  # XDC, for its pins


def route(router: Router, circuit: Circuit, mhz: float, seed: int, progress: Progress) -> Timing:
    """From the cache, if the same circuit was routed so before. Raises `SynthesisError`."""
    netlist = nextpnr.synthesized(circuit.sources, circuit.top, progress)
    folder = nextpnr.routed(router, netlist, circuit.part, circuit.constraints, mhz, seed, progress)
    return read_timing(netlist, folder)


def read_timing(netlist_file: Path, folder: Path) -> Timing:
    """`folder` has what the router wrote."""
    netlist = Netlist(gzip.decompress(netlist_file.read_bytes()))
    delays = read_sdf(gzip.decompress((folder / nextpnr.DELAYS).read_bytes()).decode())
    add_untimed_cells(delays, netlist)
    clocks = json.loads((folder / nextpnr.REPORT).read_bytes())["fmax"]
    return Timing(tuple(worst_paths(delays, netlist)), system_mhz(clocks))


def system_mhz(clocks: Mapping[str, Mapping[str, float]]) -> float:
    """The fastest system clock that all those in nextpnr's report allow."""
    return min(
        clock["achieved"] / (FAST_CLOCK.ratio if name.endswith(FAST_CLOCK.pin) else 1)
        for name, clock in clocks.items()
    )
