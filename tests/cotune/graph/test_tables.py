"""Chains of elementwise operators on one int8 tensor, against LiteRT on all 256 values."""

import numpy as np
import pytest

from cotune.network.reference import run_reference
from cotune.readers import read_network
from tests.litert import ModelBuilder, run_litert

SHAPE = [1, 16, 16, 1]
EVERY = np.arange(-128, 128, dtype=np.int8)


def sigmoid(model, x):
    return model.operator("LOGISTIC", [x], model.tensor(SHAPE, 1 / 256, -128))


def silu(model, x):
    return model.operator("MUL", [x, sigmoid(model, x)], model.tensor(SHAPE, 0.03))


def spelt_hard_swish(model, x):
    three, sixth = (model.constant(np.int8([127]), it / 127) for it in (3, 1 / 6))
    gate = model.operator(
        "ADD",
        [x, three],
        model.tensor(SHAPE, 6 / 255, -128),
        "AddOptions",
        fusedActivationFunction=3,
    )
    product = model.operator("MUL", [x, gate], model.tensor(SHAPE, 0.16, -110))
    return model.operator("MUL", [product, sixth], model.tensor(SHAPE, 0.027, -110))


def requantised_sum(model, x):
    total = model.operator("ADD", [silu(model, x), x], model.tensor(SHAPE, 0.08))
    return model.operator("QUANTIZE", [total], model.tensor(SHAPE, 0.11))


def through_floats(model, x):
    real = model.operator("DEQUANTIZE", [x], model.tensor(SHAPE, dtype="float32"))
    square = model.operator("MUL", [real, real], model.tensor(SHAPE, dtype="float32"))
    return model.operator("QUANTIZE", [square], model.tensor(SHAPE, 0.2, -128))


def types_if_exact(model, folder):
    network = read_network(path := model.save(folder))
    inputs = [np.roll(EVERY, 50 * n) for n in range(len(network.inputs))]
    ours = run_reference(
        network, {it.name: x for it, x in zip(network.inputs, inputs, strict=True)}
    )
    for tensor, theirs in zip(
        network.outputs, run_litert(path, inputs, model.graph.outputs), strict=True
    ):
        assert np.array_equal(ours[tensor.name].ravel(), theirs.ravel())
    return [layer.operator.type for layer in network.layers]


@pytest.mark.parametrize("chain", [silu, spelt_hard_swish, requantised_sum, through_floats])
def test_a_chain_is_one_exact_table(tmp_path, chain):
    model = ModelBuilder()
    chain(model, model.input(SHAPE))
    assert types_if_exact(model, tmp_path) == ["table"]


def test_a_tensor_that_is_read_elsewhere_ends_a_chain(tmp_path):
    model = ModelBuilder()
    middle = silu(model, model.input(SHAPE))
    model.graph.outputs = [silu(model, middle), middle]
    assert types_if_exact(model, tmp_path) == ["table", "table"]


def test_two_tensors_make_no_table(tmp_path):
    model = ModelBuilder()
    gate = sigmoid(model, model.input(SHAPE))
    model.operator("MUL", [model.input(SHAPE), gate], model.tensor(SHAPE, 0.03))
    assert types_if_exact(model, tmp_path) == ["sigmoid", "multiply"]
