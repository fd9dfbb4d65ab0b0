import os
import runpy
import subprocess
import sys
from types import ModuleType

from cotune_hw.config import SocConfig
from cotune_hw.export import design_identity, soc_verilog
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
