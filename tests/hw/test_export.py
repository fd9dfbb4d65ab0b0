import os
import re
import runpy
import subprocess
import sys
from types import ModuleType

from amaranth import Module
from amaranth.back import verilog
from amaranth.lib import wiring
from amaranth.lib.memory import Memory

from cotune_hw.config import SocConfig
from cotune_hw.export import design_identity, soc_verilog, to_verilog
from cotune_hw.soc import Soc
from tests.copier import CopierDesign

CONFIG = SocConfig(slot=CopierDesign())


def test_another_process_exports_the_same_text_with_no_paths(pytestconfig, tmp_path):
    script = (
        "from tests.hw.test_export import CONFIG, soc_verilog; print(soc_verilog(CONFIG), end='')"
    )
    environment = os.environ | {"COTUNE_CACHE": str(tmp_path), "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", script]
    text = subprocess.check_output(command, cwd=pytestconfig.rootpath, env=environment, text=True)
    assert text == soc_verilog(CONFIG)
    assert "module cotune_soc(" in text
    assert ".py" not in text


def test_cached_verilog_is_not_elaborated_again(monkeypatch):
    text = soc_verilog(CONFIG)
    monkeypatch.delattr(Soc, "elaborate")
    assert soc_verilog(CONFIG) == text


def test_editing_a_design_s_module_changes_its_identity(tmp_path, monkeypatch):
    path = tmp_path / "plugin.py"
    module = ModuleType("plugin")
    module.__file__ = str(path)
    monkeypatch.setitem(sys.modules, "plugin", module)
    identities = set()
    for lanes in (1, 1, 2):
        path.write_text(f"LANES = {lanes}\nclass Design:\n    __repr__ = lambda self: 'same'\n")
        design = runpy.run_path(str(path), run_name="plugin")["Design"]()
        identities.add(design_identity(design))
    assert len(identities) == 2


class Table(wiring.Component):
    address: wiring.In(3)
    word: wiring.Out(8)

    def __init__(self, contents):
        self.contents = contents
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.words = words = Memory(shape=8, depth=8, init=self.contents)
        port = words.read_port()
        m.d.comb += [port.addr.eq(self.address), self.word.eq(port.data)]
        return m


def test_the_patch_of_amaranth_drops_contents_of_zeros_and_nothing_else():
    def unpatched(contents):
        return verilog.convert(Table(contents), "top", emit_src=False, strip_internal_attrs=True)

    assert to_verilog(Table([0, 7]), "top") == unpatched([0, 7])
    without, found = re.subn(r"  initial begin\n(    .*\n){8}  end\n", "", unpatched([]))
    assert found == 1
    assert to_verilog(Table([]), "top") == without


def test_a_yosys_on_the_path_is_not_used(tmp_path, monkeypatch):
    text = to_verilog(Table([]), "top")
    (tmp_path / "yosys").write_text("#!/bin/sh\necho 'Yosys 0.99 (git sha1 0)'\n")
    (tmp_path / "yosys").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert to_verilog(Table([]), "top") == text
    assert "AMARANTH_USE_YOSYS" not in os.environ
