"""Inputs that were prepared otherwise than the samples."""

import numpy as np
import pytest

from cotune import InputError
from cotune.network.arrays import read_batch
from cotune.readers import read_network
from tests.cotune.command_line import invoke
from tests.cotune.graph.quantizer.models import classifier, digits, quantized_run, uniform
from tests.onnx_models import OnnxBuilder

SAMPLES, INPUTS = digits()[0][:40], digits()[0][1000:1020]
ONE_HOT_PIXEL = INPUTS[0] + 255 * (np.arange(64) == 9).reshape(8, 8)


@pytest.fixture(scope="module")
def check(tmp_path_factory):
    network = read_network(classifier(tmp_path_factory.mktemp("it")), "int8", calibrate=SAMPLES)
    return lambda inputs: network.calibration.check(read_batch(inputs, network.inputs))


@pytest.mark.parametrize(
    "inputs",
    [
        INPUTS,
        INPUTS * 1.15,
        INPUTS[0] * 1.2,
        INPUTS - 0.05,
        INPUTS[0] / 20,
        0 * INPUTS,
        ONE_HOT_PIXEL,
    ],
)
def test_inputs_that_clip_a_little_or_are_dark_pass(check, inputs):
    check(inputs)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (INPUTS * 255, "runs from 0 to 255, but was calibrated from 0 to 1"),
        (INPUTS[0] * 2, "runs from 0 to 2, but"),
        (2 * INPUTS - 1, "runs from -1 to 1, but"),
        (np.concatenate([INPUTS, 16 * INPUTS[:1]]), "in sample 21, input 'x0' runs from 0 to 16"),
        (INPUTS[0] / 255, "few of int8's steps"),
        (INPUTS / 16, "runs from 0 to 0.0625, but"),
        (INPUTS * np.nan, "sample 1 makes 'x0' NaN"),
    ],
)
def test_others_are_refused_with_both_ranges(check, inputs, cause):
    with pytest.raises(InputError, match=cause):
        check(inputs)


def test_a_sparse_input_is_judged_by_what_is_not_background(tmp_path):
    model = OnnxBuilder()
    model.MatMul(model.input(1, 400), model.weights(400, 4))
    samples = np.where(uniform(8, 400) < 0.05, uniform(8, 400, seed=1), 0)
    with pytest.raises(InputError, match="would be cut off"):
        quantized_run(model.save(tmp_path), samples - 0.1, 255 * samples[0] - 0.1)


def test_inputs_in_range_that_overflow_the_layers_are_refused(tmp_path):
    model = OnnxBuilder()
    model.MatMul(model.input(1, 400), np.abs(model.weights(400, 4)))
    with pytest.raises(InputError, match=r"int8 has an error of \d\d% on these inputs"):
        quantized_run(model.save(tmp_path), 2 * uniform(8, 400) - 1, uniform(8, 400))


@pytest.mark.parametrize("verb", ["run", "evaluate"])
def test_the_commands_exit_with_2_and_write_nothing(tmp_path, monkeypatch, verb):
    monkeypatch.chdir(tmp_path)
    np.save("samples.npy", SAMPLES)
    np.save("x.npy", INPUTS * 16)
    options = ["--dtype=int8", "--calibrate=samples.npy", "--input=x.npy"]
    outcome = invoke(verb, classifier(tmp_path), *options, *["--output=y.npy"] * (verb == "run"))
    assert outcome.status == 2 and "from 0 to 16, but was calibrated from 0 to 1" in outcome.errors
    assert not (tmp_path / "y.npy").exists()
