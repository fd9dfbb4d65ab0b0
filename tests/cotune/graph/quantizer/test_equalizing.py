"""Channels of very different ranges, and the mean error of rounded weights."""

import numpy as np
import pytest

from cotune.network.reference import sample_inputs
from cotune.readers import read_network
from tests.cotune.graph.quantizer.models import (
    PADDED,
    float_layers,
    per_sample,
    quantized_run,
    relative_error,
    uneven,
    uniform,
)
from tests.cotune.readers.random_graphs import RandomGraph
from tests.onnx_models import OnnxBuilder, run_onnxruntime


def depthwise(model, x):
    return model.Relu(model.Conv(model.Relu(x), np.abs(model.weights(8, 1, 3, 3)), group=8))


def shuffled(model, x):
    halves = model.Split(x, np.array([4, 4]), outputs=2, axis=1)
    pooled = model.MaxPool(halves[0], kernel_shape=[3, 3], **PADDED)
    return model.Concat(pooled, model.LeakyRelu(halves[1]), axis=1)


def excited(model, x):
    weights = model.weights(8, 8, 1, 1) / np.float32([200, *[1] * 7]).reshape(8, 1, 1)
    return model.Mul(model.Sigmoid(model.Conv(model.GlobalAveragePool(x), weights)), x)


BETWEEN = {
    "relu": lambda model, x: model.Relu(x),
    "depthwise": depthwise,
    "residual": lambda model, x: model.Add(x, model.Conv(x, model.weights(8, 1, 1, 1), group=8)),
    "padded": lambda model, x: model.Pad(x, np.array([0, 0, 1, 0, 0, 0, 0, 1])),
    "shuffled": shuffled,
    "excited": excited,
}


@pytest.mark.parametrize("between", BETWEEN)
def test_one_huge_channel_costs_neither_accuracy_nor_a_float32_layer(tmp_path, between):
    model = OnnxBuilder()
    uneven(model, lambda x: BETWEEN[between](model, x))
    path, inputs = model.save(tmp_path), uniform(8, seed=1)
    ours = quantized_run(path, uniform(16), inputs).output
    assert relative_error(ours, per_sample(path, inputs)) < 0.03
    assert float_layers(read_network(path, "int8", calibrate=uniform(16))) == []


@pytest.mark.parametrize(
    "between",
    [
        lambda model, x: model.Clip(x, 0.0, 6.0),
        lambda model, x: model.Add(model.Relu(x), 1.0),
        lambda model, x: model.Pad(x, np.array([0, 0, 1, 0, 0, 0, 0, 1]), 2.0),
        lambda model, x: model.Mul(x, model.Sigmoid(x)),
        lambda model, x: model.Mul(x, x),
        lambda model, x: model.Transpose(x, perm=[0, 2, 1, 3]),
        lambda model, x: model.Add(x, model.ReduceMean(x, axes=[1])),
    ],
)
def test_what_a_gain_would_change_stays_as_it_is(tmp_path, between):
    model = OnnxBuilder()
    uneven(model, lambda x: between(model, x), gain=6)
    path, samples = model.save(tmp_path), uniform(4)
    calibration = read_network(path, "int8", calibrate=samples).calibration
    (ours,) = calibration.float_outputs({"x0": samples[0]}).values()
    assert relative_error(ours, per_sample(path, samples[:1])) < 1e-5


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_are_equalised_exactly_and_survive_int8(tmp_path, seed):
    path = RandomGraph(seed).save(tmp_path)
    draws = [sample_inputs(read_network(path).inputs, it) for it in range(6)]
    samples = {name: np.stack([it[name] for it in draws]) for name in draws[0]}
    ((name, expected),) = run_onnxruntime(path, draws[0]).items()
    exact = read_network(path, "int8", calibrate=samples).calibration.float_outputs(draws[0])
    assert relative_error(exact[name], expected) < 1e-5
    assert relative_error(quantized_run(path, samples, draws[0]).output, expected) < 0.05
    assert np.isfinite(quantized_run(path, None, draws[0], placeholders=True).output).all()


def test_a_channel_that_the_samples_never_wake_is_not_amplified(tmp_path):
    model = OnnxBuilder()
    first = model.Gemm(model.input("n", 2), np.eye(2, dtype="f"), np.float32([0, -0.5]))
    model.MatMul(model.Relu(first), np.ones((2, 1), "f"))
    samples = uniform(64, 2) * np.float32([1, 0.501])
    ours = quantized_run(model.save(tmp_path), samples, np.float32([0.5, 0.9])).output
    assert ours == pytest.approx(0.9, abs=0.02)


def test_biases_take_up_the_mean_error_of_the_weights(tmp_path):
    """Beside one weight of 127, all those of 0.4 round to nothing."""
    model, weights = OnnxBuilder(), np.full((256, 1), 0.4, "f")
    weights[0] = 127
    model.MatMul(model.input(1, 256), weights)
    path, inputs = model.save(tmp_path), uniform(32, 256, seed=1)
    errors = quantized_run(path, uniform(32, 256), inputs).output - inputs @ weights
    assert abs(errors.mean()) < 0.02 * (0.4 * 255 * 0.5)
