"""Outputs that join boxes of 0 to 640 with scores of 0 to 1."""

import numpy as np
import pytest

from cotune.readers import read_network
from tests.cotune.graph.quantizer.models import (
    PADDED,
    float_layers,
    per_sample,
    quantized_run,
    relative_error,
    uniform,
)
from tests.onnx_models import OnnxBuilder, run_onnxruntime
from tests.untuned import run_untuned

GAINS = np.float32([640] * 4 + [1] * 3).reshape(7, 1, 1)
ROWS = np.array([1, 7, -1])


def heads(model, x):
    boxes = model.Mul(model.Sigmoid(model.conv(x, 8, 4, (1, 1))), 640.0)
    return boxes, model.Sigmoid(model.conv(x, 8, 3, (1, 1)))


def joined(model, x):
    return model.Concat(*heads(model, x), axis=1)


def levels(model, x):
    coarse = model.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    return model.Concat(*(model.Reshape(joined(model, it), ROWS) for it in (x, coarse)), axis=2)


def also_read(model, x):
    """A convolution reads the concatenation too, and gives more boxes."""
    first = joined(model, x)
    boxes = model.Conv(first, np.abs(model.weights(4, 7, 1, 1)))
    return model.Concat(first, model.Concat(boxes, heads(model, x)[1], axis=1), axis=2)


# Each gives 7 channels, and names the layers that must compute in float32, a piece each.
DETECTORS = {
    "joined": (joined, []),
    "levels": (levels, []),
    "also read": (also_read, []),
    "scaled after": (
        lambda model, x: model.Mul(joined(model, x), 2.0),
        ["multiply2", "multiply2_1"],
    ),
    "scaled by channel": (
        lambda model, x: model.Mul(model.Sigmoid(model.conv(x, 8, 7, (1, 1))), GAINS),
        ["multiply1", "multiply1_1"],
    ),
    "scaled a little, and shifted": (
        lambda model, x: model.Add(
            model.Mul(model.Sigmoid(model.conv(x, 8, 7, (1, 1))), GAINS**0.5), 0.01
        ),
        ["scale1_parts", "scale1_parts_1"],
    ),
    "scaled a little": (
        lambda model, x: model.Mul(model.Sigmoid(model.conv(x, 8, 7, (1, 1))), GAINS**0.5),
        ["multiply1", "multiply1_1"],
    ),
    "one convolution": (
        lambda model, x: model.Conv(x, np.abs(model.weights(7, 8, 1, 1)) * GAINS[..., None] / 2),
        ["conv2_parts", "conv2_parts_1"],
    ),
}


def detector(folder, kind):
    model = OnnxBuilder()
    head = DETECTORS[kind][0](
        model, model.Relu(model.conv(model.input(1, 3, 8, 8), 3, 8, **PADDED))
    )
    model.Transpose(model.Reshape(head, ROWS), perm=[0, 2, 1])
    return model.save(folder)


@pytest.mark.parametrize("kind", DETECTORS)
def test_scores_survive_beside_boxes(tmp_path, kind):
    path, inputs = detector(tmp_path, kind), uniform(4, seed=1)
    ours, expected = quantized_run(path, uniform(8), inputs).output, per_sample(path, inputs)
    assert relative_error(ours[..., :4], expected[..., :4]) < 0.02
    assert relative_error(ours[..., 4:], expected[..., 4:]) < 0.02
    assert float_layers(read_network(path, "int8", calibrate=uniform(8))) == DETECTORS[kind][1]


def test_the_agreement_is_that_of_the_worst_part(tmp_path):
    path, samples = detector(tmp_path, "joined"), uniform(8)
    result, expected = quantized_run(path, samples, samples), per_sample(path, samples)
    errors = [relative_error(result.output[..., it], expected[..., it]) for it in np.s_[:4, 4:]]
    (agreement,) = read_network(path, "int8", calibrate=samples).agreement
    assert agreement.relative_error == pytest.approx(max(errors), rel=1e-3)
    assert all(f"{error:.2%} from 'sigmoid" in result.notes[-1] for error in errors)


def test_the_rtl_joins_the_parts(tmp_path):
    path, inputs = detector(tmp_path, "levels"), {"x0": uniform(1)[0]}
    ((name, ours),) = run_untuned(read_network(path, "int8", calibrate=uniform(8)), inputs).items()
    assert np.abs(ours - run_onnxruntime(path, inputs)[name])[..., 4:].mean() < 0.004


def test_layers_write_an_inner_concatenation_in_its_own_scale(tmp_path):
    model = OnnxBuilder()
    x = model.input(1, 3, 8, 8)
    model.conv(model.Concat(model.conv(x, 3, 4), model.Tanh(model.conv(x, 3, 4)), axis=1), 8, 2)
    network = read_network(model.save(tmp_path), "int8", calibrate=uniform(8))
    assert [it.operator.type for it in network.layers].count("quantize") == 1
