import numpy as np
import pytest

import cotune
from cotune.readers import read_network
from tests.onnx_models import refusal
from tests.untuned import run_untuned

WEIGHTS = np.float32([[1, -2, 0.5], [0.25, 4, -1]])
SAMPLES = np.random.default_rng(0).uniform(-1, 1, (30, 3)).astype(np.float32)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Its format comes from a package that is installed as pip would record it."""
    (record := tmp_path / "matrices-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: matrices\nVersion: 1.0\n")
    entry = "matrix = tests.cotune.readers.matrix_format"
    (record / "entry_points.txt").write_text(f"[cotune.formats]\n{entry}\n")
    monkeypatch.syspath_prepend(tmp_path)
    np.savetxt(tmp_path / "net.matrix", WEIGHTS)
    return tmp_path / "net.matrix"


def test_a_format_from_outside_runs(model):
    result = cotune.run(model, SAMPLES, device="reference")
    np.testing.assert_allclose(result.outputs["y"], SAMPLES @ WEIGHTS.T, atol=1e-6)


def test_it_is_quantised_like_any_other_and_runs_on_the_rtl(model):
    network = read_network(model, "int8", calibrate=SAMPLES)
    assert [it.operator.dtype for it in network.layers if it.operator.macs] == ["int8"]
    result = run_untuned(network, {"x": SAMPLES[0]})["y"]
    np.testing.assert_allclose(result, WEIGHTS @ SAMPLES[0], atol=0.08)


def test_its_suffix_is_offered(model):
    assert "did you mean '.matrix'" in refusal(model.with_suffix(".matrx"))
