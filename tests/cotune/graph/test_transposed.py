"""Transposed convolutions against onnxruntime. TensorFlow Lite's tests hold the int8 bits."""

import numpy as np
import pytest

import cotune
from tests.onnx_models import OnnxBuilder, assert_matches_onnxruntime, layer_types


@pytest.mark.parametrize("seed", range(40))
def test_any_window_matches_onnxruntime(tmp_path, seed):
    model = OnnxBuilder(seed=seed)
    kernel, strides, dilations = model.random.integers(1, [[6], [5], [4]], (3, 2)).tolist()
    groups, channels, filters = model.random.integers(1, 4, 3).tolist()
    result = model.ConvTranspose(
        model.input(1 + seed % 2, groups * channels, 6, 5),
        model.weights(groups * channels, filters, *kernel),
        model.weights(groups * filters),
        group=groups,
        strides=strides,
        dilations=dilations,
        pads=model.random.integers(0, 3, 4).tolist(),
        output_padding=model.random.integers(0, strides).tolist(),
    )
    model.Relu(model.normalized(result, groups * filters))
    assert_matches_onnxruntime(model.save(tmp_path))


@pytest.mark.parametrize(("kernel", "pad", "pixels"), [(2, 0, 8 * 8), (4, 1, 9 * 9)])
def test_no_inserted_zero_is_multiplied(tmp_path, kernel, pad, pixels):
    model = OnnxBuilder()
    weights = model.weights(4, 3, kernel, kernel)
    image = model.Transpose(model.input(1, 8, 8, 4), perm=[0, 3, 1, 2])
    result = model.ConvTranspose(image, weights, np.ones(3, "f4"), strides=[2, 2], pads=[pad] * 4)
    model.Relu(result)
    network = assert_matches_onnxruntime(path := model.save(tmp_path))
    assert layer_types(network) == ["conv", "transpose"]
    assert network.layers[0].operator.macs == pixels * weights.size
    counted = cotune.inspect(path)
    assert (counted.macs, counted.parameters) == (8 * 8 * weights.size, weights.size + 3)
