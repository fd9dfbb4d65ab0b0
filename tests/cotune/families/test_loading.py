"""Plug-ins that cannot be used, and the public names of those that can."""

import re
from importlib import metadata

import pytest

import cotune.plugin
from cotune.errors import InputError
from cotune.families.plugins import ENTRY_POINT_GROUP, load_families
from tests.conftest import ROOT
from tests.cotune.command_line import invoke
from tests.cotune.families.plugins import AUTOENCODER, MATVEC

FAMILY = """
from cotune.plugin import Family
class Mine(Family):
    name = {!r}
    def designs(self, *arguments): return []
    def commands(self, *arguments): pass
"""


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_module", "No module named 'absent_module' (mine.py, line 1)"),
        ("def broken(:", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("x = 1", "defines no subclass"),
        (FAMILY.format("gemm"), "'gemm' is taken by cotune itself"),
        (FAMILY.format("My Unit"), "lower-case letters"),
        (FAMILY.format("mine").replace("def commands", "def command"), "abstract"),
        (None, "cannot be read"),
    ],
)
def test_a_plugin_that_cannot_be_loaded_gets_status_2(tmp_path, source, cause):
    path = tmp_path / "mine.py"
    if source:
        path.write_text(source)
    for command in (("explore", AUTOENCODER), ("generate", "mine", "--out", tmp_path / "kit")):
        outcome = invoke(*command, "--plugin", path)
        assert (outcome.status, cause in outcome.errors) == (2, True), outcome.errors
        assert "Traceback" not in outcome.errors


def test_an_entry_point_registers_a_family(monkeypatch):
    def install(value):
        entry = metadata.EntryPoint("mine", value, ENTRY_POINT_GROUP)
        monkeypatch.setattr(metadata, "entry_points", lambda group: [entry])

    monkeypatch.syspath_prepend(MATVEC.parent)
    install("matvec:MatVecFamily")
    assert list(load_families()) == ["stencil", "gemm", "matvec"]
    install("matvec:Absent")
    with pytest.raises(InputError, match=r"matvec:Absent .* failed to load"):
        load_families()


def test_the_docs_list_every_public_name():
    page = (ROOT / "docs/guide/plugins.md").read_text()
    assert set(cotune.plugin.__all__) <= set(re.findall(r"`(\w+)", page))
