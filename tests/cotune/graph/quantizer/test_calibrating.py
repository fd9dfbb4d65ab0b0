"""`--dtype int8` on a float32 model, with samples and without."""

import numpy as np
import pytest

import cotune
from cotune.fingerprint import fingerprint
from cotune.network.reference import run_reference
from cotune.options import ReadOptions
from cotune.readers import read_model, read_network
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.graph.quantizer.models import relative_error
from tests.cotune.readers.onnx.models import every_operator, small_cnn
from tests.cotune.small_system import DESIGN
from tests.onnx_models import OnnxBuilder, refusal, run_onnxruntime
from tests.untuned import run_untuned

SAMPLES = 4 + 9 * np.random.default_rng(1).standard_normal((24, 3, 8, 10), np.float32)


@pytest.fixture
def path(tmp_path):
    return small_cnn(batch="n").save(tmp_path)


def test_the_reported_agreement_is_that_with_onnxruntime(path, tmp_path):
    np.save(tmp_path / "x.npy", SAMPLES)
    options = ["--dtype", "int8", "--calibrate", tmp_path / "x.npy"]
    result = invoke_json("inspect", path, *options)
    ours = cotune.run(path, SAMPLES, device="reference", dtype="int8", calibrate=SAMPLES).output
    (expected,) = run_onnxruntime(path, {"x0": SAMPLES}).values()
    assert result["real_weights"]
    assert result["agreement"] == [
        {
            "output": result["outputs"][0]["name"],
            "samples": 24,
            "same_largest": (ours.argmax(axis=1) == expected.argmax(axis=1)).sum(),
            "largest_error": pytest.approx(np.abs(ours - expected).max(), rel=1e-3),
            "relative_error": pytest.approx(relative_error(ours, expected), rel=1e-3),
        }
    ]
    assert relative_error(ours, expected) < 0.03
    assert "of 24 calibration" in " ".join(invoke("inspect", path, *options).output.split())


def test_only_the_ends_stay_float32_and_the_rtl_agrees(path):
    network = read_network(path, "int8", calibrate=SAMPLES)
    in_float32 = [it.operator.type for it in network.layers if it.operator.dtype == "float32"]
    assert in_float32 == ["quantize", "dequantize"]
    ((name, ours),) = run_untuned(network, {"x0": SAMPLES[0]}).items()
    assert relative_error(ours, run_onnxruntime(path, {"x0": SAMPLES[0]})[name]) < 0.05


def test_every_operator_survives(tmp_path):
    path = every_operator(tmp_path)
    samples = np.random.default_rng(0).standard_normal((4, 4, 7, 9), np.float32)
    ours = run_reference(read_network(path, "int8", calibrate=samples), {"x0": samples[0]})
    for name, expected in run_onnxruntime(path, {"x0": samples[0]}).items():
        assert relative_error(ours[name], expected) < 0.1, name


def test_a_dead_filter_and_a_constant_one(tmp_path):
    model = OnnxBuilder()
    model.Conv(model.input(1, 3, 8, 10), np.zeros((2, 3, 1, 1), np.float32), np.float32([0, 3]))
    network = read_network(model.save(tmp_path), "int8", calibrate=SAMPLES)
    assert network.agreement[0].largest_error < 0.02


def test_the_same_samples_give_the_same_network_and_show_progress(path):
    stages, read = {}, ReadOptions(path, "int8", calibrate=SAMPLES)
    first = read_model(read, lambda stage, *counts: stages.setdefault(stage, []).append(counts))
    assert fingerprint(first.layers) == fingerprint(read_model(read).layers)
    assert stages["Calibrating"] == [(done, 24) for done in range(25)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"calibrate": SAMPLES}, "--calibrate needs --dtype int8"),
        (
            {"dtype": "int8", "calibrate": SAMPLES.transpose(0, 2, 3, 1)},
            "the model takes (3, 8, 10)",
        ),
        ({"dtype": "int8", "calibrate": SAMPLES.astype(np.uint8)}, "the model takes float32"),
        ({"dtype": "int8", "calibrate": SAMPLES[:0]}, "leading axis of 1 or more"),
        ({"dtype": "int8", "calibrate": SAMPLES * np.float32("nan")}, "sample 1 makes 'x0' NaN"),
        ({"dtype": "int8", "calibrate": "gone.npy"}, "gone.npy: cannot be read"),
    ],
)
def test_mistakes(path, options, cause):
    assert cause in refusal(path, **options)


@pytest.mark.parametrize("calibrated", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_build_and_deploy_say_whether_scales_are_real(tmp_path, monkeypatch, calibrated):
    monkeypatch.setenv("COTUNE_TOKEN", "a secret of the tests")
    model, folder = OnnxBuilder(), tmp_path / "build"
    model.MatMul(model.input(1, 8), model.weights(8, 4))
    np.save(tmp_path / "x.npy", SAMPLES[:, 0, :, 0])
    options = ["--dtype", "int8", *["--calibrate", tmp_path / "x.npy"] * calibrated]
    options += [
        "--placeholders",
        "--design",
        DESIGN,
        "--core",
        "rv32im",
        "--no-bitstream",
        "--jobs",
        1,
    ]
    built = invoke("build", model.save(tmp_path), "--out", folder, *options, "--json")
    with cotune.virtual_board(folder, "127.0.0.1:0") as board:
        deployed = invoke("deploy", folder, "--device", board.url, "--json")
    for outcome in (built, deployed):
        assert outcome.status == 0
        assert "WARNING" not in outcome.errors
        assert f'"real_weights": {str(calibrated).lower()}' in outcome.output
