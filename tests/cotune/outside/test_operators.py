"""Operators and stages that another package adds, each in one module."""

import numpy as np
import pytest

import cotune
from cotune.readers import FORMATS
from tests.cotune.small_system import DESIGN


@pytest.fixture
def model(tmp_path, monkeypatch):
    def write(module):
        monkeypatch.setitem(FORMATS, f".{module}", f"tests.cotune.outside.{module}")
        (path := tmp_path / f"net.{module}").write_text("5 3 6")
        return path

    return write


def test_an_operator_is_tuned_run_and_checked(model):
    image = np.random.default_rng(0).standard_normal((5, 3, 6), np.float32)
    result = cotune.run(model("running_sum"), image, design="none", jobs=1)
    assert ([it.type for it in result.layers], result.basis) == (
        ["abs", "running_sum"],
        "simulated",
    )
    np.testing.assert_allclose(result.outputs["y"], np.abs(image).cumsum(axis=2), rtol=1e-6)


def test_a_stage_joins_the_epilogue_ahead_of_an_add(model):
    image = np.random.default_rng(0).integers(-127, 128, (5, 3, 6), np.int8)
    result = cotune.run(model("gray_code"), image, design=DESIGN, jobs=1)
    head, *stages = result.layers
    assert [(it.type, it.fused_into) for it in stages] == [
        ("gray_code", head.name),
        ("add", head.name),
    ]
    expected = (-image ^ -image >> 1).astype(int) + image
    assert np.array_equal(result.outputs["y"], expected.clip(-128, 127))


def test_an_operator_stays_in_float32_in_a_quantised_network(model):
    images = np.random.default_rng(0).standard_normal((20, 5, 3, 6), np.float32)
    options = {"dtype": "int8", "calibrate": images, "device": "reference"}
    result = cotune.run(model("running_sum"), images, **options)
    np.testing.assert_allclose(result.outputs["y"], np.abs(images).cumsum(axis=3), atol=0.15)
