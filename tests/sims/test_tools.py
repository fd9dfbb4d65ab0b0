import logging

import pytest

from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_sims import tools
from cotune_sims.device import SimulatedDevice
from cotune_sims.errors import SimulationError
from tests.sims.programs import MEMORY_BYTES, assemble, execute


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("COTUNE_TOOLS", str(tmp_path / "tools"))
    monkeypatch.setenv("COTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path


def put_verilator_on_path(prefix, version):
    include = prefix / "share" / "verilator" / "include"
    include.mkdir(parents=True)
    (include / "verilated.h").touch()
    (prefix / "bin").mkdir()
    program = prefix / "bin" / "verilator_bin"
    program.write_text(f"#!/bin/sh\necho 'Verilator {version} 2025-01-01'\n")
    program.chmod(0o755)
    return program


def test_a_recent_verilator_on_path_is_used(bare_machine):
    program = put_verilator_on_path(bare_machine, "5.040")
    assert tools.verilator() == tools.Verilator(program, bare_machine / "share/verilator", "5.040")


def test_an_old_verilator_is_passed_over(bare_machine):
    put_verilator_on_path(bare_machine, "5.006")
    assert tools.find_verilator() is None


def test_a_failed_download_says_what_to_do_and_leaves_nothing(bare_machine, monkeypatch):
    async def offline(scratch):
        (scratch / "prefix").mkdir()
        raise OSError("no network")

    monkeypatch.setattr(tools, "_download_verilator", offline)
    with pytest.raises(SimulationError, match=r"no network\nPut Verilator"):
        tools.verilator()
    assert not any(path.is_dir() for path in (bare_machine / "tools").iterdir())


def test_a_failing_tool_is_reported_with_its_output():
    with pytest.raises(SimulationError, match=r"status 3:\nbroken"):
        tools.run_tool(["/bin/sh", "-c", "echo broken >&2; exit 3"])


@pytest.mark.slow
def test_a_machine_with_only_python_simulates(tmp_path, monkeypatch, caplog):
    program = assemble("li a0, 42\nmark\nhalt a0")
    with SimulatedDevice(SocConfig(), MemoryTiming(), MEMORY_BYTES) as device:
        expected = execute(device, program)
    for variable in ("PATH", "COTUNE_TOOLS", "COTUNE_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / f"empty {variable}"))
    caplog.set_level(logging.INFO)
    with SimulatedDevice(SocConfig(), MemoryTiming(), MEMORY_BYTES) as device:
        assert execute(device, program) == expected
    assert "Installing Verilator" in caplog.text
