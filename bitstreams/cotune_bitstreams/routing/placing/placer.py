"""Compiles and runs the placer, whose C++ is in cpp/."""

import re
import tempfile
from pathlib import Path

from cotune_bitstreams.routing.placing.packed import Packed
from cotune_bitstreams.routing.placing.problem import Problem
from cotune_bitstreams.routing.processes import Progress, Stage, follow
from cotune_hw.cache import cached_folder, digest, tools_dir
from cotune_hw.compilers import cxx_command

_SOURCES = Path(__file__).with_name("cpp")
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=off")  # fused operations differ between machines
_STAGES = (Stage("Placing", re.compile(r"^(\d+)%"), 100),)


def placement(packed: bytes, seed: int, progress: Progress) -> dict[str, str]:
    """The bel of each cell, from what `scripts/export.py` wrote. Raises `SynthesisError`."""
    problem = Problem(Packed(packed))
    with tempfile.TemporaryDirectory() as scratch:
        posed, solved, log = (Path(scratch, it) for it in ("problem", "solution", "log"))
        posed.write_text(problem.text(), encoding="utf-8")
        command = [str(it) for it in (_program(), posed, solved, seed)]
        follow("the placer", command, log, _STAGES, progress)
        return problem.bels(solved.read_text("utf-8"))


def _program() -> Path:
    command = [*cxx_command(), *_FLAGS, str(_SOURCES / "main.cpp"), "-o", "placer"]
    key = digest(_FLAGS, [it.read_bytes() for it in sorted(_SOURCES.iterdir())])

    def build(folder: Path) -> None:
        follow("the C++ compiler", command, folder / "log")

    return cached_folder(tools_dir() / f"placer-{key}", build) / "placer"
