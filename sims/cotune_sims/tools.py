"""Finds Verilator and a C++ compiler, and installs Verilator if there is none."""

import functools
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cotune_hw.cache import tools_dir
from cotune_hw.compilers import cxx_command
from cotune_sims.errors import SimulationError

logger = logging.getLogger(__name__)

OLDEST_VERILATOR = "5.036"  # what cocotb 2 asks for
INSTALLED_VERILATOR = "5.052"
# Verilator's other dependencies are a compiler, make and perl: 1.3 GB that we do not call.
_CONDA_PACKAGES = {"verilator", "libstdcxx", "libgcc", "libcxx"}


@dataclass(frozen=True)
class Verilator:
    """Verilator's own executable, without the Perl script around it."""

    path: Path
    root: Path  # holds include/
    version: str


@dataclass(frozen=True)
class CxxCompiler:
    """A C++ compiler that takes GCC's options."""

    command: tuple[str, ...]
    version: str


def run_tool(command: Sequence[str | Path], folder: Path | None = None, **environment: str) -> str:
    """Runs a tool and returns what it printed. Raises `SimulationError` if it fails."""
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise SimulationError(f"cannot run {command[0]}: {error.strerror}") from error
    if result.returncode:
        raise SimulationError(
            f"{Path(command[0]).name} failed with status {result.returncode}:\n"
            f"{result.stdout[-4000:]}"
        )
    return result.stdout


def find_verilator() -> Verilator | None:
    """A recent enough Verilator from PATH, else the one installed earlier, else None."""
    on_path = shutil.which("verilator_bin")
    found = _probe_verilator(Path(on_path)) if on_path else None
    return found or _probe_verilator(_install_prefix() / "bin" / "verilator_bin")


def verilator() -> Verilator:
    """Verilator, installed from conda-forge if none is found."""
    if found := find_verilator():
        return found
    from filelock import FileLock

    prefix = _install_prefix()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not find_verilator():
            _install_verilator(prefix)
    if found := find_verilator():
        return found
    raise SimulationError(f"the Verilator installed in {prefix} does not run on this machine")


def cxx_compiler() -> CxxCompiler:
    command = cxx_command()
    return CxxCompiler(command, _version_line(*command))


@functools.cache
def _version_line(*command: str) -> str:
    return run_tool([*command, "--version"]).partition("\n")[0]


def _install_prefix() -> Path:
    return tools_dir() / f"verilator-{INSTALLED_VERILATOR}"


def _probe_verilator(path: Path) -> Verilator | None:
    try:
        match = re.match(r"Verilator (\d\.\d{3})", _version_line(str(path)))
    except SimulationError:
        return None
    if not match or match[1] < OLDEST_VERILATOR:
        return None
    # An installed copy keeps its headers under share/, and a source tree beside bin/.
    prefix = path.resolve().parent.parent
    for root in (prefix / "share" / "verilator", prefix):
        if (root / "include" / "verilated.h").is_file():
            return Verilator(path, root, match[1])
    return None


def _install_verilator(prefix: Path) -> None:
    import asyncio
    import tempfile
    from concurrent.futures import ThreadPoolExecutor

    logger.info("Installing Verilator %s from conda-forge into %s", INSTALLED_VERILATOR, prefix)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
        try:
            # A thread of its own, because a notebook already runs an event loop in this one.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _download_verilator(Path(scratch))).result()
        except Exception as error:  # rattler's errors share no narrower base
            raise SimulationError(
                f"cannot install Verilator from conda-forge: {error}\n"
                f"Put Verilator {OLDEST_VERILATOR} or later on PATH, or try again online."
            ) from error
        shutil.rmtree(prefix, ignore_errors=True)
        (Path(scratch) / "prefix").rename(prefix)


async def _download_verilator(scratch: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [f"verilator={INSTALLED_VERILATOR}"],
        gateway=rattler.Gateway(cache_dir=scratch / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        [record for record in records if record.name.normalized in _CONDA_PACKAGES],
        target_prefix=scratch / "prefix",
        cache_dir=scratch / "packages",
        show_progress=False,
    )
