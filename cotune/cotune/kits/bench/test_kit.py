"""Lints the Verilog, and runs the cocotb bench on each simulator that is installed.

SIM=verilator or SIM=icarus insists on that simulator. WAVES=1 writes a waveform under build/.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

ROOT = Path(__file__).absolute().parent.parent
KIT = json.loads((ROOT / "kit.json").read_bytes())
SOURCES = sorted((ROOT / "rtl").glob("*.v"))
WAIVERS = ROOT / "rtl" / "lint.vlt"
OLDEST_VERILATOR = "5.036"  # what cocotb 2 asks for


def obstacle(simulator: str) -> str | None:
    """Why the simulator cannot be used."""
    program = {"verilator": "verilator", "icarus": "iverilog"}[simulator]
    if not shutil.which(program):
        return f"{program} is not on PATH"
    if simulator == "verilator":
        printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        version = re.search(r"\d\.\d{3}", printed)
        if not version or version[0] < OLDEST_VERILATOR:
            return f"cocotb needs Verilator {OLDEST_VERILATOR} or later"
    return None


def require(simulator: str) -> None:
    """Skips a missing simulator only if the other one does the work."""
    wanted, other = os.environ.get("SIM"), "icarus" if simulator == "verilator" else "verilator"
    if wanted == other:
        pytest.skip(f"SIM is {other}")
    if wanted and wanted != simulator:
        pytest.fail(f"SIM is {wanted}; it must be verilator or icarus", pytrace=False)
    if reason := obstacle(simulator):
        if wanted or obstacle(other):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)


def test_the_generated_vectors_are_intact() -> None:
    for name, digest in KIT["files"].items():
        if name.startswith("vectors/"):
            assert hashlib.sha256((ROOT / name).read_bytes()).hexdigest() == digest, name


def test_lint() -> None:
    require("verilator")
    command = ["verilator", "--lint-only", "--top-module", KIT["top"], WAIVERS, *SOURCES]
    subprocess.run(command, check=True)


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_simulation(simulator: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    require(simulator)
    sources, arguments, folder = SOURCES, [], ROOT / "build" / simulator
    if simulator == "verilator":
        if any(it.isspace() for it in str(ROOT)):  # make cannot work in such a folder
            folder = tmp_path
            sources = [Path(shutil.copy(it, folder)) for it in SOURCES]
        folder.mkdir(parents=True, exist_ok=True)
        # Python takes most of each cycle, so a quick build matters more than a quick model.
        ports, text = folder / "ports.vlt", f'public_flat_rw -module "{KIT["top"]}" -var "*"'
        if not ports.exists():
            ports.write_text(f"`verilator_config\n{text}\n")
        sources = [ports, *sources]
        arguments = ["--no-public-flat-rw", "--output-split", "0", "-Wno-fatal", "-Wno-lint"]
        compiler = os.environ.get("CXX", "c++")
        settings = f"OPT_FAST=-O0 OPT_GLOBAL=-O0 CXX={compiler} LINK={compiler} AR=ar"
        settings += " OBJCACHE=ccache" if shutil.which("ccache") else ""
        monkeypatch.setenv("MAKEFLAGS", f"{settings} PYTHON3={Path(sys.executable).name}")
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}")
    monkeypatch.syspath_prepend(Path(__file__).parent)
    runner = get_runner(simulator)
    runner.build(
        sources=sources,
        hdl_toplevel=KIT["top"],
        build_args=arguments,
        build_dir=folder,
        timescale=("1ns", "1ps"),
        always=True,
    )
    results = runner.test(test_module="axi_bench", hdl_toplevel=KIT["top"], seed=0)
    tests, failures = get_results(results)
    assert tests and not failures
