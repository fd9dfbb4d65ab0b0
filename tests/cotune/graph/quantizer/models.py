"""Small models and data for the quantiser's tests, and its results beside onnxruntime's."""

import functools

import numpy as np
from sklearn.datasets import load_digits

import cotune
from tests.onnx_models import OnnxBuilder, run_onnxruntime

PADDED = {"pads": [1, 1, 1, 1]}


def uniform(count, *shape, seed=0):
    return np.random.default_rng(seed).random((count, *(shape or (3, 8, 8))), np.float32)


def relative_error(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


def quantized_run(path, samples, inputs, **options):
    return cotune.run(path, inputs, device="reference", dtype="int8", calibrate=samples, **options)


def expected_output(path, inputs):
    inputs = inputs if isinstance(inputs, dict) else {"x0": inputs}
    (output,) = run_onnxruntime(path, inputs).values()
    return output


def float_layers(network):
    """Those that compute in float32, not those that only convert or move."""
    computing = (it for it in network.layers if it.operator.dtype == "float32")
    moves = ("quantize", "dequantize", "transpose", "concatenate", "reshape", "slice")
    return [it.name for it in computing if it.operator.type not in moves]


def per_sample(path, inputs):
    """For a model whose batch is 1."""
    return np.concatenate([expected_output(path, it[None]) for it in inputs])


def uneven(model, between, gain=200):
    """A convolution with one huge channel, `between`, and a convolution that undoes the gain."""
    gains = np.float32([gain, 1, 1, 1, 1, 1, 1, 1]).reshape(8, 1, 1, 1)
    weights = np.abs(model.weights(8, 3, 3, 3)) * gains
    result = between(model.Conv(model.input(1, 3, 8, 8), weights, **PADDED))
    return model.Conv(result, model.weights(4, 8, 1, 1) / gains.reshape(1, 8, 1, 1))


@functools.cache
def digits():
    """Images from 0 to 1, their labels, and a classifier's weights, fitted to the first 1,000."""
    data, random = load_digits(), np.random.default_rng(0)
    order = random.permutation(len(data.target))
    images, labels = np.float32(data.images[order, None] / 16), data.target[order]
    rows = images.reshape(-1, 64)[:1000]
    first = random.normal(0, 0.3, (64, 96))
    bias = -rows.mean(axis=0) @ first
    hidden = np.maximum(rows @ first + bias, 0)
    second = np.linalg.solve(hidden.T @ hidden + np.eye(96), hidden.T @ np.eye(10)[labels[:1000]])
    return images, labels, [np.float32(it) for it in (first, bias, second)]


def classifier(folder):
    model, (first, bias, second) = OnnxBuilder(), digits()[2]
    hidden = model.Relu(model.Gemm(model.Flatten(model.input("n", 1, 8, 8)), first, bias))
    model.MatMul(hidden, second)
    return model.save(folder)
