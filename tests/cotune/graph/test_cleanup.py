"""What the graph clean-up removes, and that onnxruntime's output survives it."""

import numpy as np
import onnx
import pytest

from tests.onnx_models import OnnxBuilder, assert_matches_onnxruntime, layer_types

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


@pytest.fixture
def model():
    return OnnxBuilder()


@pytest.fixture
def image(model):
    """As a Keras export begins: NHWC, turned to NCHW. It is 1x3x6x5 then."""
    return model.Transpose(model.input("batch", 6, 5, 3), perm=TO_NCHW)


@pytest.fixture
def layers(model, tmp_path):
    def layers(*outputs):
        outputs = [model.Transpose(it, perm=TO_NHWC) for it in outputs]
        return layer_types(assert_matches_onnxruntime(model.save(tmp_path, *outputs)))

    return layers


def test_layout_transposes_cancel(model, image, layers):
    there = model.Transpose(model.conv(image, 3, 4), perm=TO_NHWC)
    back = model.Transpose(model.Sigmoid(there), perm=TO_NCHW)
    assert layers(model.conv(back, 4, 2, (1, 1))) == ["conv", "sigmoid", "conv"]


def test_normalisation_scaling_and_clamps_fold_into_a_convolution(model, image, layers):
    value = model.normalized(model.Identity(model.conv(image, 3, 4)), 4)
    value = model.Div(model.Sub(model.Dropout(value), model.weights(4, 1, 1)), -0.5)
    assert layers(model.Min(model.Relu(model.Clip(value, -1.0, 2.0)), 1.5)) == ["conv"]


def test_nothing_folds_into_a_result_that_is_also_read_as_it_is(model, image, layers):
    shared = model.conv(image, 3, 4)
    assert layers(shared, model.Relu(shared), model.Mul(shared, 2.0)) == [
        "conv",
        "clip",
        "multiply",
    ]


def test_a_shift_does_not_pass_a_clamp(model, image, layers):
    assert layers(model.normalized(model.Relu(model.conv(image, 3, 4)), 4)) == ["conv", "depthwise"]


def test_a_constant_that_varies_by_position_is_no_bias(model, image, layers):
    assert layers(model.Add(model.conv(image, 3, 3), model.weights(3))) == ["conv", "add"]


@pytest.mark.parametrize(("fill", "expected"), [(0.0, ["conv"]), (1.0, ["pad", "conv"])])
def test_only_zeros_become_a_convolutions_padding(model, image, layers, fill, expected):
    padded = model.Pad(image, [0, 0, 1, 0, 0, 0, 2, 1], fill)
    assert layers(model.conv(padded, 3, 4, pads=[1, 0, 0, 1])) == expected


def test_zeros_around_a_maximum_pool_still_count(model, image, layers):
    padded = model.Pad(image, [0, 0, 1, 1, 0, 0, 1, 1])
    assert layers(model.MaxPool(padded, kernel_shape=[2, 2])) == ["pad", "maxpool"]


def test_shape_arithmetic_and_the_flatten_order_cost_nothing(model, image, layers):
    """`x.view(x.size(0), -1)` as PyTorch exports it, then MatMul and Add."""
    features = model.conv(image, 3, 4)
    batch = model.Unsqueeze(model.Gather(model.Shape(features), np.int64(0)), [0])
    rest = model.Cast(model.Neg(np.float32([1])), to=onnx.TensorProto.INT64)
    flat = model.Reshape(features, model.Concat(batch, rest, axis=0))
    model.Relu(model.Add(model.weights(7), model.MatMul(flat, model.weights(48, 7))))
    assert layers() == ["conv", "dense"]


def test_a_branch_on_a_shape_is_decided(model, image, layers):
    pooled = model.GlobalAveragePool(image)
    branches = {}
    for name, kind in (("then_branch", "Tanh"), ("else_branch", "Sin")):
        node, output = onnx.helper.make_node(kind, [pooled], [kind]), onnx.ValueInfoProto(name=kind)
        branches[name] = onnx.helper.make_graph([node], name, [], [output])
    model.If(model.Equal(model.Gather(model.Shape(pooled), [3]), [1]), **branches)
    assert layers() == ["avgpool", "tanh"]


def test_a_channel_shuffle_is_one_copy(model, image, layers):
    groups = model.Reshape(model.conv(image, 3, 6), [1, 2, 3, 4, 3])
    shuffled = model.Reshape(model.Transpose(groups, perm=[0, 2, 1, 3, 4]), [1, 6, 4, 3])
    assert layers(model.conv(shuffled, 6, 6, group=6)) == ["conv", "transpose", "depthwise"]


def test_quantising_again_with_the_same_scale_costs_nothing(model, tmp_path):
    value = model.dequantized(model.input(1, 6, 5, 3, dtype="int8"))
    value = model.dequantized(model.quantized(model.Transpose(value, perm=TO_NCHW)))
    value = model.Relu(model.Conv(value, model.whole_weights(4, 3, 3, 3)))
    value = model.MaxPool(model.dequantized(model.quantized(value)), kernel_shape=[2, 2])
    model.quantized(model.Transpose(value, perm=TO_NHWC))
    network = assert_matches_onnxruntime(model.save(tmp_path), steps=1)
    assert layer_types(network) == ["conv", "maxpool"]
    assert (network.inputs[0].scale, network.outputs[0].zero_point) == (np.float32(0.05), 3)
