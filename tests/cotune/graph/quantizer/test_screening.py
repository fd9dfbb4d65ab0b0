"""Spoiled samples give a right model or are refused, and ordinary ones are not refused."""

import numpy as np
import pytest

from cotune.readers import read_network
from tests.cotune.command_line import invoke
from tests.cotune.graph.quantizer.models import (
    classifier,
    digits,
    expected_output,
    quantized_run,
    relative_error,
    uniform,
)
from tests.onnx_models import OnnxBuilder, refusal

SAMPLES, INPUTS = digits()[0][:40], digits()[0][1000:1200]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("digits"))


def changed(where, values, samples=SAMPLES):
    copy = samples.copy()
    copy[where] = values
    return copy


@pytest.mark.parametrize(
    ("samples", "note"),
    [
        (SAMPLES, ""),
        (SAMPLES[:5], ""),
        (changed((7, 0, 3, 3), 255), "Set aside, because sample 8 lies far"),
        (changed((7, 0, 3, 3), -3e38), "Set aside, because sample 8 lies far"),
        (changed(np.s_[:4, 0, 3, 3], [9, 27, 81, 243]), "samples 4, 3, 2, 1 lie far"),
        (changed(7, SAMPLES[7] * 16), "reaches a magnitude of 16 there, and of 1 in"),
        (changed(0, 255, SAMPLES[:6]), "sample 1 lies far"),
        (changed(7, SAMPLES[7] / 50), ""),
        (changed(np.s_[10:], 0), "30 samples are blank or constant"),
    ],
)
def test_the_answers_stay_those_of_float32(path, samples, note):
    result = quantized_run(path, samples, INPUTS)
    assert np.mean(result.output.argmax(1) == expected_output(path, INPUTS).argmax(1)) >= 0.97
    assert note in result.notes[1] and len(result.notes) == 2 + bool(note)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (0 * SAMPLES, "samples 1, 2, 3, 4, 5 and 35 more are blank or constant"),
        (0 * SAMPLES + uniform(40, 1, 1, 1), "are blank or constant"),
        (SAMPLES[0], "there is 1 sample. That is too few"),
        (SAMPLES[[0, 1] * 20], "40 samples, but just 2 once"),
        (changed(np.s_[3:], 0), "40 samples, but just 3 once"),
        (changed((7, 0, 3, 3), np.nan), "sample 8 makes 'x0' NaN or infinite"),
        (changed((7, 0, 3, 3), np.inf), "sample 8 makes 'x0' NaN or infinite"),
        (changed(np.s_[20:], SAMPLES[20:] * 255), "20 of 40 are too many to set aside"),
        (changed(2, SAMPLES[2] * 255, SAMPLES[:4]), "sample 3 lies far from the others"),
    ],
)
def test_samples_that_give_no_right_model_get_status_2(path, tmp_path, samples, cause):
    np.save(tmp_path / "x.npy", samples)
    outcome = invoke("inspect", path, "--dtype", "int8", "--calibrate", tmp_path / "x.npy")
    assert outcome.status == 2 and cause in outcome.errors


def test_blank_photographs_are_blank_after_each_colour_is_normalised(tmp_path):
    model = OnnxBuilder()
    model.conv(model.input(1, 3, 8, 8), 3, 4)
    samples = np.zeros((8, 3, 8, 8), "f") + uniform(8, 3, 1, 1)
    assert "blank or constant" in refusal(model.save(tmp_path), dtype="int8", calibrate=samples)


def test_a_layer_that_a_sample_makes_nan_is_named(tmp_path):
    model = OnnxBuilder()
    model.Sqrt(model.input(1, 4))
    samples = changed((5, 0), -0.5, uniform(8, 4))
    assert "sample 6 makes 'sqrt1' NaN" in refusal(
        model.save(tmp_path), dtype="int8", calibrate=samples
    )


KINDS = {
    "sparse": lambda random, shape: random.exponential(size=shape) * (random.random(shape) < 0.02),
    "one-hot": lambda random, shape: np.eye(64)[random.integers(64, size=shape[0])],
    "heavy-tailed": lambda random, shape: random.standard_t(3, shape),
    "log-normal": lambda random, shape: random.lognormal(0, 1, shape),
    "of any loudness": lambda random, shape: (
        random.normal(size=shape) * random.lognormal(0, 0.7, (shape[0], 1))
    ),
    "quiet or loud": lambda random, shape: (
        random.normal(size=shape) * np.resize([1, 1, 5], (shape[0], 1))
    ),
    "negative": lambda random, shape: random.normal(-60, 10, shape),
    "tiny": lambda random, shape: random.normal(0, 1e-7, shape),
}


@pytest.mark.parametrize("kind", KINDS)
def test_ordinary_data_of_odd_kinds_is_not_refused(tmp_path, kind):
    model, random = OnnxBuilder(), np.random.default_rng(0)
    hidden = model.Relu(model.MatMul(model.input("n", 64), model.weights(64, 32)))
    model.MatMul(hidden, model.weights(32, 8))
    path, (samples, inputs) = model.save(tmp_path), (KINDS[kind](random, (60, 64)) for _ in "ab")
    ours, expected = (
        quantized_run(path, samples, inputs).output,
        expected_output(path, np.float32(inputs)),
    )
    errors = np.linalg.norm(ours - expected, axis=1) / np.linalg.norm(expected, axis=1).mean()
    assert np.median(errors) < 0.08


def test_each_of_several_inputs_has_its_own_range(tmp_path):
    model = OnnxBuilder()
    sources = [model.input("n", 8), model.input("n", 1), model.input("n", 8)]
    first, second = (model.weights(size, 4) for size in (8, 1))
    masked = model.MatMul(model.Mul(sources[0], sources[2]), first)
    model.Add(masked, model.MatMul(sources[1], second / 500))
    path = model.save(tmp_path)
    samples = {"x0": uniform(30, 8), "x1": 1000 * uniform(30, 1), "x2": np.ones((30, 8), "f")}
    ours = quantized_run(path, samples, samples).output
    assert relative_error(ours, expected_output(path, samples)) < 0.02
    wild = samples | {"x0": changed((3, 0), 255, samples["x0"])}
    assert (
        "sample 4 lies far from the others: 'x0'"
        in read_network(path, "int8", calibrate=wild).notes[1]
    )
    empty = samples | {"x0": 0 * samples["x0"]}
    assert "'x0' is zero in every sample" in refusal(path, dtype="int8", calibrate=empty)


def test_features_in_unlike_units_with_a_wild_value_in_a_small_one(tmp_path):
    model, units = OnnxBuilder(), np.float32([1e4, 1, 50, 0.01])
    hidden = model.Relu(model.MatMul(model.input("n", 4), model.weights(4, 16) / units[:, None]))
    model.MatMul(hidden, model.weights(16, 3))
    path, inputs = model.save(tmp_path), uniform(30, 4) * units
    result = quantized_run(path, changed((5, 1), 255, inputs), inputs)
    assert relative_error(result.output, expected_output(path, inputs)) < 0.02
    assert "With 'dense1' in int8" in result.notes[1]
    assert "sample 6 lies far from the others: 'dense1'" in result.notes[2]
