"""MLPerf Tiny's keyword spotting, against its published outputs."""

import json

import numpy as np
import pytest

import cotune
from tests.cotune.small_system import DESIGN

pytestmark = pytest.mark.slow
NAME = "kws_dscnn_int8"


@pytest.fixture
def samples(models):
    expected = json.loads((models / "samples" / "expected.json").read_text())[NAME]["expected"]
    inputs = [np.fromfile(models / "samples" / NAME / name, np.int8) for name in expected]
    return np.reshape(inputs, (12, 49, 10, 1)), list(expected.values())


@pytest.mark.parametrize(("listen", "loader"), [("127.0.0.1:0", "pynq"), ("pty", "fpga-manager")])
def test_on_a_virtual_pynq_z2(models, samples, tmp_path, listen, loader):
    inputs, published = samples
    cotune.build(models / f"{NAME}.tflite", tmp_path, design=DESIGN, bitstream=False)
    with cotune.virtual_board(tmp_path, listen, loader=loader) as board:
        assert cotune.deploy(tmp_path, board.url, inputs).output.tolist() == published


def test_on_a_virtual_ulx3s(models, samples, tmp_path):
    inputs, published = samples
    model = models / f"{NAME}.tflite"
    cotune.build(model, tmp_path, design=DESIGN, board="ulx3s-85f", bitstream=False)
    with cotune.virtual_board(tmp_path, "pty") as board:
        result = cotune.deploy(tmp_path, board.url, inputs[0])
    assert (result.output.tolist(), result.basis) == (published[0], "simulated")
