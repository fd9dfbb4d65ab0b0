"""Runs nextpnr's 7-series router."""

import gzip
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from cotune_bitstreams.routing import placing, scripts
from cotune_bitstreams.routing.netlist import MARK_REGISTERS, for_router
from cotune_bitstreams.routing.placing.placer import placement
from cotune_bitstreams.routing.processes import Progress, Stage, follow
from cotune_bitstreams.routing.scripts import bind, export, post_route
from cotune_bitstreams.synthesis import SynthesisError, run_yosys_on, yosys_version
from cotune_hw.cache import cache_dir, cached_folder, digest, source_digest

FABRIC, PROGRAM = "xc7", "nextpnr-himbaechel-xilinx"
PROGRAM_VARIABLE, DATABASE_VARIABLE = "COTUNE_NEXTPNR", "COTUNE_CHIPDB"
HOW_TO_GET = (
    f"Install Debian's {PROGRAM} and {PROGRAM}-chipdb, which are in testing, or name the program "
    f"in {PROGRAM_VARIABLE} and the folder of its chipdb-*.bin files in {DATABASE_VARIABLE}."
)
_NETLIST_FILE, _PINS_FILE, _DELAYS_FILE = "netlist.json", "pins.xdc", "delays.sdf"
NETLIST, DELAYS = f"{_NETLIST_FILE}.gz", f"{_DELAYS_FILE}.gz"
REPORT, LOG = "report.json", "nextpnr.log"
_NETLIST_EDITION = 3  # of what is done to it between the two tools
_OPTIONS = (
    *("--router", "router2", "--timing-allow-fail", "--report", REPORT, "--sdf", _DELAYS_FILE),
    "--placer-heap-no-ctrl-set",  # its count of control sets fails on cells that are already placed
)
_ROUTING = Stage("Routing", re.compile(r"iter=(\d+) wires"), 40)


@dataclass(frozen=True)
class Router:
    program: str
    version: str
    databases: Path | None  # else the program finds its own

    @classmethod
    def find(cls) -> "Router":
        """Raises `SynthesisError` with the way to get it."""
        named = os.environ.get(PROGRAM_VARIABLE)
        if not (program := shutil.which(os.path.expanduser(named or PROGRAM))):  # noqa: PTH111
            cause = f"{PROGRAM_VARIABLE} is {named}, which is no program" if named else None
            raise SynthesisError(f"{cause or f'{PROGRAM} is not on PATH'}. {HOW_TO_GET}")
        program = str(Path(program).absolute())
        try:
            said = subprocess.run([program, "--version"], capture_output=True, text=True)
        except OSError as error:
            raise SynthesisError(f"{program} does not start: {error}. {HOW_TO_GET}") from error
        if not (version := re.search(r"\(Version (.+)\)", said.stdout + said.stderr)):
            raise SynthesisError(f"{program} gives no version: {said.stderr[-300:]}\n{HOW_TO_GET}")
        folder = os.environ.get(DATABASE_VARIABLE)
        return cls(program, version[1], Path(folder).expanduser().absolute() if folder else None)

    def check(self, part: str) -> None:
        """Raises `SynthesisError` unless Yosys is there, and the router knows the part."""
        yosys_version()
        with tempfile.TemporaryDirectory() as folder:
            command = [self.program, *self.device_options(part)]
            try:
                follow(PROGRAM, command, Path(folder, LOG))
            except SynthesisError as error:
                raise SynthesisError(f"{error}{HOW_TO_GET}") from error

    def device_options(self, part: str) -> list[str]:
        if not (match := re.fullmatch(r"(xc7[azks]\d+t?)[a-z]+\d+-\dl?", part := part.lower())):
            raise SynthesisError(f"the part is {part!r}; the router takes one like xc7z020clg400-1")
        if self.databases is None:
            return ["--device", part]
        die = match[1].replace("a35t", "a50t")  # the same silicon
        if not (database := self.databases / f"chipdb-{die}.bin").is_file():
            raise SynthesisError(f"{DATABASE_VARIABLE} is {self.databases}: no {database.name}")
        return ["--device", part, "--chipdb", str(database)]


def synthesized(sources: Mapping[str, str], top: str, progress: Progress) -> Path:
    """The netlist of these Verilog files, in the cache."""
    synthesis = f"synth_xilinx -family xc7 -flatten -abc9 -top {top}"
    script = (
        f"read_verilog -sv {' '.join(sources)}",
        *(f"{synthesis} -run :prepare", MARK_REGISTERS, f"{synthesis} -run prepare:"),
        *("hierarchy -purge_lib", f"write_json {_NETLIST_FILE}"),
    )

    def run(folder: Path) -> None:
        progress("Synthesising for the router", 0, 1)
        run_yosys_on(sources, script, folder)
        _compress(folder / _NETLIST_FILE)
        progress("Synthesising for the router", 1, 1)

    key = digest(sorted(sources.items()), script, yosys_version())
    return cached_folder(cache_dir() / "routes" / key, run) / NETLIST


def routed(
    router: Router,
    netlist: Path,
    part: str,
    constraints: str,
    mhz: float,
    seed: int,
    progress: Progress,
) -> Path:
    """A folder in the cache with the delays, the router's own report and its log.

    nextpnr packs the design, cotune places it, and nextpnr packs it again, checks and routes it.
    """
    options = ("--freq", f"{mhz:g}", "--seed", str(seed), *_OPTIONS)

    def run(folder: Path) -> None:
        command = command_for(router, netlist, part, constraints, folder)
        progress("Packing", 0, 1)
        follow(PROGRAM, [*command, "--run", export.__file__], folder / LOG)
        progress("Packing", 1, 1)
        bels = placement((folder / export.PACKED_FILE).read_bytes(), seed, progress)
        (folder / bind.PLACEMENT_FILE).write_text(json.dumps(bels), encoding="utf-8")
        command += [*options, "--pre-place", bind.__file__, "--post-route", post_route.__file__]
        progress(_ROUTING.name, 0, _ROUTING.passes)
        follow(PROGRAM, command, folder / LOG, [_ROUTING], progress)
        for name in (_NETLIST_FILE, export.PACKED_FILE, bind.PLACEMENT_FILE):
            (folder / name).unlink()
        _compress(folder / _DELAYS_FILE)

    sources = [source_digest(it.__name__) for it in (placing, scripts)]
    key = digest(
        netlist.parent.name, part, constraints, options, router.version, _NETLIST_EDITION, sources
    )
    return cached_folder(cache_dir() / "routes" / key, run)


def command_for(
    router: Router, netlist: Path, part: str, constraints: str, folder: Path
) -> list[str]:
    """The one that loads the design, once it runs in `folder`. This writes its files there."""
    text = for_router(gzip.decompress(netlist.read_bytes()))
    (folder / _NETLIST_FILE).write_bytes(text)
    (folder / _PINS_FILE).write_text(constraints, encoding="utf-8")
    design = ("--json", _NETLIST_FILE, "-o", f"xdc={_PINS_FILE}")
    return [router.program, *router.device_options(part), *design]


def _compress(path: Path) -> None:
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
    path.unlink()
