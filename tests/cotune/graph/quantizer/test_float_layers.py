"""`--keep-float`, and the layers that cotune keeps by itself."""

import re

import numpy as np
import pytest

import cotune
from cotune.readers import read_network
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.graph.quantizer.models import (
    PADDED,
    float_layers,
    per_sample,
    quantized_run,
    relative_error,
    uneven,
    uniform,
)
from tests.cotune.small_system import DESIGN
from tests.onnx_models import OnnxBuilder, refusal
from tests.untuned import run_untuned


def chain(folder):
    model = OnnxBuilder()
    x = model.Relu(model.conv(model.input(1, 3, 8, 8), 3, 8, **PADDED))
    x = model.conv(x, 8, 8, name="/body/Conv", **PADDED)
    model.conv(model.GlobalAveragePool(model.Relu(x)), 8, 4, (1, 1))
    return model.save(folder)


def ruinous(folder):
    """No gain passes a hard swish. Two harmless layers follow."""
    model = OnnxBuilder()
    model.conv(model.Relu(model.conv(uneven(model, model.HardSwish), 4, 8)), 8, 4)
    return model.save(folder)


@pytest.mark.parametrize(
    ("kept", "names"),
    [
        ("conv1", ["conv1"]),
        ("/body/Conv", ["conv2"]),
        (["conv3", "avgpool1", "conv3"], ["avgpool1", "conv3"]),
    ],
)
def test_named_layers_stay_float32(tmp_path, kept, names):
    path, samples = chain(tmp_path), uniform(8)
    for calibrate in (samples, None):
        network = read_network(path, "int8", calibrate=calibrate, keep_float=kept)
        assert float_layers(network) == names
    ours = quantized_run(path, samples, samples, keep_float=kept).output
    assert relative_error(ours, per_sample(path, samples)) < 0.02


def test_nothing_is_rounded_between_float32_layers(tmp_path):
    path, samples = chain(tmp_path), uniform(4)
    kept = ["conv1", "conv2", "avgpool1", "conv3"]
    ours = quantized_run(path, samples, samples, keep_float=kept).output
    assert relative_error(ours, per_sample(path, samples)) < 1e-5


def test_a_yaml_networks_layers_go_by_their_own_names(tmp_path):
    (path := tmp_path / "net.yaml").write_text(
        """dtype: float32
weights: w.npz
input: {height: 1, width: 1, channels: 6}
layers:
  - {type: dense, name: first, units: 4, activation: tanh}
  - {type: dense, name: last, units: 3}
"""
    )
    first, last, samples = uniform(4, 6) - 0.5, uniform(3, 4), uniform(8, 1, 1, 6)
    weights = {"first.weight": first, "last.weight": last}
    np.savez(tmp_path / "w.npz", **weights, **{"first.bias": first[:, 0], "last.bias": last[:, 0]})
    assert float_layers(read_network(path, "int8", calibrate=samples, keep_float="last")) == [
        "last"
    ]
    expected = np.tanh(samples.reshape(8, 6) @ first.T + first[:, 0]) @ last.T + last[:, 0]
    ours = quantized_run(path, samples, samples, keep_float="first").output
    assert relative_error(ours.reshape(8, 3), expected) < 0.02


def test_mistakes(tmp_path):
    path = chain(tmp_path)
    assert "did you mean 'conv2'" in refusal(path, dtype="int8", keep_float="con2")
    assert "--keep-float needs --dtype int8" in refusal(path, keep_float="conv1")


def test_the_layers_that_ruin_a_model_are_kept_and_no_others(tmp_path):
    path, inputs = ruinous(tmp_path), uniform(4, seed=1)
    network = read_network(path, "int8", calibrate=uniform(8))
    assert float_layers(network) == ["conv1", "hard_swish1", "conv2"]
    assert re.search(r"keeps them in float32. That costs about [\d,]+ cycles", network.notes[0])
    ((ours,),) = [run_untuned(network, {"x0": inputs[0]}).values()]
    assert relative_error(ours, per_sample(path, inputs[:1])) < 0.03


def test_a_model_that_every_layer_ruins_is_refused(tmp_path):
    model, gains = OnnxBuilder(), np.float32([1000, 1, 1, 1])
    x = model.MatMul(model.input(1, 4), np.diag(gains))
    for _ in range(5):
        x = model.MatMul(model.HardSwish(x), np.eye(4, dtype="f")[::-1].copy())
    model.MatMul(x, np.diag(1 / gains[::-1]))
    cause = refusal(model.save(tmp_path), dtype="int8", calibrate=uniform(16, 4) + 3)
    assert "int8 ruins this model" in cause and "'dense" in cause and "--keep-float" in cause


@pytest.mark.slow
def test_a_kept_layer_runs_beside_an_accelerator_for_about_what_the_note_says(tmp_path):
    path, samples = chain(tmp_path), uniform(8)
    np.save(tmp_path / "x.npy", samples)
    options = ["--dtype", "int8", "--calibrate", tmp_path / "x.npy", "--keep-float", "conv1"]
    files = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy"]
    result = invoke_json("run", path, *options, *files, "--design", DESIGN, "--jobs", 1)
    layers = {layer["name"]: layer for layer in result["layers"]}
    assert layers["conv1"]["on"] == "software" != layers["conv2"]["on"]
    said = int(re.search(r"about ([\d,]+) cycles", result["notes"][0])[1].replace(",", ""))
    spent = sum(layers[it]["cycles"] for it in ("conv1", "quantize1"))
    assert said == pytest.approx(spent, rel=0.4)
    assert relative_error(np.load(tmp_path / "y.npy"), per_sample(path, samples)) < 0.02

    out = tmp_path / "report"
    shown = invoke("explore", path, *options, "--design", DESIGN, "--jobs", 1, "--out", out).output
    (agreement,) = cotune.inspect(path, "int8", calibrate=samples, keep_float="conv1").agreement
    assert f"error against float32 is {agreement.relative_error:.1%}" in " ".join(shown.split())
    page = (out / "report.html").read_text()
    assert f"<b>{agreement.relative_error:.1%}</b>error against float32" in page
    assert "--keep-float conv1" in page
