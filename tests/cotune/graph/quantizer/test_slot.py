"""What the quantiser leaves to the core, and what it does not."""

import numpy as np
import pytest

from cotune.cotuner.workload import Workload
from cotune.families import FAMILIES
from cotune.readers import read_network
from tests.cotune.graph.quantizer.models import (
    PADDED,
    float_layers,
    per_sample,
    quantized_run,
    relative_error,
    uniform,
)
from tests.onnx_models import OnnxBuilder, assert_matches_onnxruntime, layer_types


def left_to_the_core(network):
    steps = filter(FAMILIES["gemm"].takes, Workload(network).steps())
    taken = {layer for step in steps for layer in step.layers}
    return [it.name for it in network.layers if not (it in taken or it.operator.is_alias)]


def by_channel(*values):
    return np.float32(values).reshape(-1, 1, 1)


def decoded(model, x):
    """Boxes from a distribution over bins, in pixels, beside scores."""
    bins = model.Reshape(model.conv(x, 8, 16, (1, 1)), np.array([1, 4, 4, 64]))
    shares = model.Softmax(model.Transpose(bins, perm=[0, 2, 1, 3]), axis=1)
    sides = model.Conv(shares, by_channel(0, 1, 2, 3)[None])
    before, after = model.Split(model.Reshape(sides, np.array([1, 4, 8, 8])), axis=1, outputs=2)
    anchors = np.indices((8, 8), np.float32) + 0.5
    first, last = model.Sub(anchors, before), model.Add(anchors, after)
    boxes = model.Concat(model.Div(model.Add(first, last), 2.0), model.Sub(last, first), axis=1)
    return model.Concat(model.Mul(boxes, 32.0), model.Sigmoid(model.conv(x, 8, 3, (1, 1))), axis=1)


def resized(model, x, **attributes):
    return model.Resize(x, "", "", np.array([1, 8, 13, 16]), mode="linear", **attributes)


ENDINGS = {
    "softmax": lambda model, x: model.Softmax(model.conv(x, 8, 4), axis=1),
    "linear resize": resized,
    "corners": lambda model, x: resized(model, x, coordinate_transformation_mode="align_corners"),
    "division": lambda model, x: model.conv(model.Div(x, by_channel(*range(4, 12))), 8, 2),
    "transposed": lambda model, x: model.ConvTranspose(
        x, model.weights(8, 2, 3, 3), strides=[2, 2]
    ),
    "decoded": decoded,
}


def saved(folder, ending):
    model = OnnxBuilder()
    ending(model, model.Relu(model.conv(model.input(1, 3, 8, 8), 3, 8, **PADDED)))
    return model.save(folder)


@pytest.mark.parametrize("kind", ENDINGS)
def test_the_slot_takes_every_layer(tmp_path, kind):
    path, inputs = saved(tmp_path, ENDINGS[kind]), uniform(2, seed=1)
    for samples in (None, uniform(8)):
        assert left_to_the_core(read_network(path, "int8", calibrate=samples)) == []
    ours = quantized_run(path, uniform(8), inputs).output
    assert relative_error(ours, per_sample(path, inputs)) < 0.02


def test_a_linear_resize_has_one_name_in_any_type(tmp_path):
    path = saved(tmp_path, resized)
    for options in ({}, {"calibrate": uniform(8)}, {"keep_float": "bilinear1"}):
        assert "bilinear1" in [it.name for it in read_network(path, "int8", **options).layers]


def spread(classes):
    return lambda model, x: model.Softmax(model.conv(x, 8, classes, (8, 8)), axis=1)


def uneven_division(model, x):
    gains = by_channel(1000, 1, 1, 1, 1, 1, 1, 1)
    small = model.Div(x, gains * np.linspace(1, 2, 8, dtype=np.float32))
    return model.Slice(small, [0], [1], [1])


@pytest.mark.parametrize(
    ("ending", "kept"), [(spread(200), "softmax1"), (uneven_division, "divide1")]
)
def test_a_layer_that_int8_would_harm_stays_in_float32(tmp_path, ending, kept):
    network = read_network(path := saved(tmp_path, ending), "int8", calibrate=uniform(8))
    assert float_layers(network) == [kept]
    assert any(f"too much error in '{kept}'" in note for note in network.notes)
    named = read_network(path, "int8", calibrate=uniform(8), keep_float=kept)
    assert network.agreement == named.agreement


def test_a_last_softmax_stays_in_float32_if_it_is_wide_or_named(tmp_path):
    assert float_layers(read_network(saved(tmp_path, spread(257)), "int8")) == ["softmax1"]
    network = read_network(saved(tmp_path, spread(4)), "int8", keep_float="softmax1")
    assert float_layers(network) == ["softmax1"]


def test_a_scaling_in_pieces_changes_no_bit(tmp_path):
    def ending(model, x):
        joined = model.Concat(model.Tanh(x), model.conv(x, 8, 4, (1, 1)), axis=1)
        return model.Sub(3.0, model.Mul(joined, by_channel(*[640, 1, 1] * 4)))

    path, samples = saved(tmp_path, ending), uniform(8)
    assert left_to_the_core(read_network(path, "int8", calibrate=samples)) == []
    whole = quantized_run(path, samples, samples, keep_float=["multiply1", "subtract1"])
    assert np.array_equal(quantized_run(path, samples, samples).output, whole.output)


def test_a_quantised_linear_resize_is_within_a_step_of_onnxruntime(tmp_path):
    model = OnnxBuilder()
    model.quantized(resized(model, model.dequantized(model.input(1, 8, 5, 7, dtype="int8"))))
    network = assert_matches_onnxruntime(model.save(tmp_path), steps=1)
    assert "bilinear" in layer_types(network) and float_layers(network) == []


def test_a_quantised_softmax_in_steps_of_a_255th_is_within_one_of_onnxruntime(tmp_path):
    model = OnnxBuilder()
    logits = model.dequantized(model.input(1, 500, 6, dtype="int8"), 0.08)
    model.quantized(model.Softmax(logits), 1 / 255, -128)
    assert left_to_the_core(assert_matches_onnxruntime(model.save(tmp_path), steps=1)) == []
