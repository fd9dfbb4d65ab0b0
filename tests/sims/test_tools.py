import logging

import pytest

from cotune_sims import tools
from cotune_sims.errors import SimulationError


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
def test_verilator_is_installed_on_first_use(bare_machine, caplog):
    caplog.set_level(logging.INFO)
    installed = tools.verilator()
    assert tools.verilator() == installed
    assert installed.path.is_relative_to(bare_machine / "tools")
    assert installed.version == tools.INSTALLED_VERILATOR
    assert caplog.text.count("Installing Verilator") == 1
