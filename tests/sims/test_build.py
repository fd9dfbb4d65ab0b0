import uuid

from cotune_hw import export
from cotune_sims import verilate
from cotune_sims.build import build_model
from tests.sims.programs import CONFIG


def test_an_edit_that_leaves_the_verilog_alone_compiles_nothing(monkeypatch):
    library = build_model(CONFIG)
    monkeypatch.setattr(export, "_generators_digest", uuid.uuid4)
    monkeypatch.delattr(verilate, "run_tool")
    assert build_model(CONFIG) == library
