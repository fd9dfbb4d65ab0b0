"""A folder of a user's own files, which no output may replace."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cotune.families import maximum

DENSE = """
dtype: float32
weights: weights.npz
input: {height: 1, width: 1, channels: 4}
layers: [{name: fc, type: dense, units: 3}]
"""
DARKNET = "[net]\ninputs=4\n[connected]\noutput=3\nactivation=linear\n"
WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4) / 7
INPUTS = np.random.default_rng(0).standard_normal((100, 1, 1, 4), np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.yaml").write_text(DENSE)
    np.savez("weights.npz", **{"fc.weight": WEIGHTS})
    np.save("x.npy", INPUTS)
    np.save("one.npy", INPUTS[0])
    np.save("flat.npy", INPUTS.reshape(-1, 4))
    Path("dark.cfg").write_text(DARKNET)
    Path("dark.weights").write_bytes(np.int32([0, 1, 0, 0, 0, 0, 0]).tobytes() + WEIGHTS.tobytes())
    ports = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])
        for name, size in (("x", 4), ("y", 3))
    ]
    node = helper.make_node("Gemm", ["x", "w"], ["y"], transB=1)
    graph = helper.make_graph(
        [node], "g", ports[:1], ports[1:], [numpy_helper.from_array(WEIGHTS, "w")]
    )
    external = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(helper.make_model(graph), "net.onnx", **external)
    Path("board.yaml").write_text(
        "{fpga_family: xc7, part: xc7z020, clock_mhz: 100, memory_bytes: 1048576,"
        " resources: {lut: 53200, ff: 106400, dsp: 220, bram: 140}}"
    )
    for source in Path(maximum.__file__).parent.glob("maximum.*"):
        Path(source.name).write_bytes(source.read_bytes())
    Path("r").mkdir()
    Path("r/layers.csv").write_text("layer,design,time_ms\nfc,none,2\nfc,unit,1\n")
    Path("soft.npy").symlink_to("x.npy")
    Path("soft.csv").symlink_to("net.yaml")
    Path("here").symlink_to(".")
    os.link("x.npy", "hard.npy")
    os.link("net.onnx", "hard.csv")
