from importlib import metadata

from cotune.commands.doctor import doctor
from cotune_sims.tools import verilator


def tool(diagnosis, name):
    return next(tool for tool in diagnosis.tools if tool.name == name)


def test_a_complete_machine_misses_nothing():
    installed = verilator()
    diagnosis = doctor()
    assert diagnosis.ready
    assert diagnosis.missing == ()
    assert all(tool.path.exists() and tool.version for tool in diagnosis.tools)
    assert tool(diagnosis, "Verilator").path == installed.path


def test_a_bare_machine_is_ready_and_nothing_is_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("COTUNE_TOOLS", str(tmp_path / "tools"))
    monkeypatch.setenv("COTUNE_CACHE", str(tmp_path / "cache"))
    diagnosis = doctor()
    assert diagnosis.ready
    assert [tool.name for tool in diagnosis.missing] == ["Verilator"]
    assert "conda-forge" in diagnosis.missing[0].remedy
    assert tool(diagnosis, "C++ compiler").path == tool(diagnosis, "zig cc").path
    assert list(tmp_path.iterdir()) == []


def test_a_missing_extra_says_how_to_get_it(monkeypatch):
    find = metadata.distribution
    monkeypatch.setattr(metadata, "distribution", lambda name: find(name.replace("yowasp", "no")))
    diagnosis = doctor()
    assert diagnosis.ready
    assert tool(diagnosis, "Yosys").remedy == "pip install '.[synth]' in cotune's folder"
