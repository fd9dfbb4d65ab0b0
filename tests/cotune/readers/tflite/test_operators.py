"""The TensorFlow Lite operators that need not be one layer each, against LiteRT's reference."""

import numpy as np
import pytest

from cotune.network.reference import run_reference
from cotune.readers import read_network
from tests.cotune.readers.tflite.models import (
    IMAGE,
    RELU,
    RELU6,
    SAME,
    VALID,
    convolve,
    errors,
    plain,
    pool,
    small_cnn,
)
from tests.litert import ModelBuilder, run_litert
from tests.onnx_models import layer_types, refusal
from tests.untuned import run_untuned


def binary(kind, shape, options=None, *, constant=False, swap=False, **fields):
    def add(model, image):
        other = model.values(shape, 0.02) if constant else model.input(shape, 0.02)
        inputs = [other, image] if swap else [image, other]
        return model.operator(kind, inputs, model.tensor(IMAGE, 0.07), options, **fields)

    return add


def concatenate(model, image):
    inputs = [image, plain("MIRROR_PAD", *MIRROR[:2], options="MirrorPadOptions")(model, image)]
    output = model.like(image, [1, 6, 19, 4])
    return model.operator("CONCATENATION", inputs, output, "ConcatenationOptions", axis=2)


def split(model, image):
    halves = [model.like(image, [1, 6, 8, 2]) for _ in range(2)]
    inputs = [model.constant(np.int32(3)), image]
    model.operator("SPLIT", inputs, halves[0], "SplitOptions", numSplits=2)
    model.graph.operators[-1].outputs = halves
    output = model.like(image, [2, 1, 6, 8, 2])
    return model.operator("PACK", halves[::-1], output, "PackOptions", valuesCount=2)


def transposed(model, image):
    weights, bias = model.filters((3, 3, 2, 4), per_channel=model.dtype == "int8")
    inputs = [model.constant(np.int32([1, 12, 16, 3])), weights, image, bias]
    fields = {"padding": SAME, "strideH": 2, "strideW": 2}
    output = model.tensor([1, 12, 16, 3])
    return model.operator("TRANSPOSE_CONV", inputs, output, "TransposeConvOptions", **fields)


def dilated_as_old_converters_write_it(model, image):
    value = plain("SPACE_TO_BATCH_ND", [4, 5, 6, 4], [2, 2], [[2, 2], [2, 2]])(model, image)
    value = convolve(model, value, 3, padding=VALID, per_channel=model.dtype == "int8")
    model.graph.tensors[value].shape[0] = 4
    return plain("BATCH_TO_SPACE_ND", [1, 6, 8, 3], [2, 2], [[0, 0], [0, 0]])(model, value)


def resize(kind, **fields):
    options = kind.title().replace("_", "") + "Options"
    return plain(kind, [1, 12, 13, 4], [12, 13], options=options, **fields)


MIRROR = [1, 6, 11, 4], [[0, 0], [0, 0], [2, 1], [0, 0]]
OPERATORS = {
    "conv": lambda m, x: convolve(m, x, 5, activation=RELU6, per_channel=m.dtype == "int8"),
    "depthwise": lambda m, x: convolve(m, x, 8, depthwise=True, per_channel=m.dtype == "int8"),
    "transposed": transposed,
    "dilated": dilated_as_old_converters_write_it,
    "max_pool": lambda m, x: pool(m, "MAX_POOL_2D", x, (3, 2), (2, 1), SAME),
    "average_pool": lambda m, x: pool(m, "AVERAGE_POOL_2D", x, (2, 2), (2, 2)),
    "mean": plain("MEAN", [1, 4], [1, 2], options="ReducerOptions", scale=0.03),
    "mean_of_rows": plain("MEAN", [1, 1, 8, 4], [-3], options="ReducerOptions", keepDims=True),
    "maximum": plain("REDUCE_MAX", [1, 6, 8], [3], options="ReducerOptions"),
    "add": binary("ADD", [1, 1, 1, 4], "AddOptions", fusedActivationFunction=RELU),
    "add_constant": binary("ADD", [8, 1], "AddOptions", constant=True),
    "subtract": binary("SUB", IMAGE, "SubOptions"),
    "subtract_from": binary("SUB", [1], "SubOptions", constant=True, swap=True),
    "multiply": binary("MUL", [1, 6, 1, 1], "MulOptions", swap=True),
    "multiply_constant": binary("MUL", [4], "MulOptions", constant=True),
    "prelu": binary("PRELU", [1, 1, 4], constant=True),
    "leaky_relu": plain("LEAKY_RELU", IMAGE, options="LeakyReluOptions", scale=0.04, alpha=0.2),
    "hard_swish": plain("HARD_SWISH", IMAGE, scale=0.04),
    "concatenate": concatenate,
    "split": split,
    "pad": plain("PAD", [1, 9, 9, 6], [[0, 0], [1, 2], [1, 0], [0, 2]]),
    "symmetric": plain("MIRROR_PAD", *MIRROR, options="MirrorPadOptions", mode=1),
    "slice": plain("SLICE", [1, 3, 6, 2], [0, 1, 2, 1], [1, 3, -1, 2]),
    "strided_slice": plain(
        "STRIDED_SLICE", [1, 3, 8], [0, 1, 0, -1], [0, 6, 0, 0], [1, 2, -1, 1],
        options="StridedSliceOptions", beginMask=5, endMask=5, shrinkAxisMask=8,
    ),
    "gather": plain("GATHER", [1, 6, 3, 4], [7, 0, 2], options="GatherOptions", axis=2),
    "tile": plain("TILE", [1, 12, 8, 8], [1, 2, 1, 2]),
    "transpose": plain("TRANSPOSE", [1, 4, 6, 8], [0, 3, 1, 2]),
    "nearest": resize("RESIZE_NEAREST_NEIGHBOR"),
    "nearest_centres": resize("RESIZE_NEAREST_NEIGHBOR", halfPixelCenters=True),
    "nearest_corners": resize("RESIZE_NEAREST_NEIGHBOR", alignCorners=True),
    "bilinear": resize("RESIZE_BILINEAR", halfPixelCenters=True),
    "padded_average": lambda m, x: pool(m, "AVERAGE_POOL_2D", x, (3, 2), (1, 2), SAME),
    "log_softmax": lambda m, x: m.operator("LOG_SOFTMAX", [x], m.tensor(IMAGE, 1 / 16, 127)),
    "to_depth": plain("SPACE_TO_DEPTH", [1, 3, 4, 16], options="SpaceToDepthOptions", blockSize=2),
    "to_space": plain("DEPTH_TO_SPACE", [1, 12, 16, 1], options="DepthToSpaceOptions", blockSize=2),
}  # fmt: skip


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_every_operator_on_the_rtl(tmp_path, dtype):
    model = ModelBuilder(dtype)
    image = model.input(IMAGE)
    model.graph.outputs = [add(model, image) for add in OPERATORS.values()]
    found = dict(zip(OPERATORS, errors(model, tmp_path, run_untuned), strict=True))
    assert max(found.values()) <= 1e-5, found


def test_float32_at_both_ends(tmp_path):
    model = ModelBuilder()
    inner = model.operator("QUANTIZE", [model.input(IMAGE, dtype="float32")], model.tensor(IMAGE))
    output = convolve(model, inner, 4)
    model.operator("DEQUANTIZE", [output], model.tensor(IMAGE, dtype="float32"))
    assert list(errors(model, tmp_path, run_untuned)) == [0]
    assert layer_types(read_network(tmp_path / "model.tflite")) == [
        "quantize",
        "conv",
        "dequantize",
    ]


def test_uint8_at_both_ends(tmp_path):
    model = ModelBuilder()
    source = model.input(IMAGE, 0.05, 5, dtype="uint8")
    output = convolve(model, model.operator("QUANTIZE", [source], model.tensor(IMAGE, 0.05, 5)), 4)
    model.operator("QUANTIZE", [output], model.tensor(IMAGE, 0.06, dtype="uint8"))
    assert list(errors(model, tmp_path)) == [0]


def test_float16_weights(tmp_path):
    model = ModelBuilder("float32")
    halves = model.constant(model.random.normal(size=(3, 1, 1, 4)).astype(np.float16))
    weights = model.operator("DEQUANTIZE", [halves], model.tensor([3, 1, 1, 4]))
    convolve(model, model.input(IMAGE), 3, (1, 1))
    model.graph.operators[-1].inputs[1] = weights
    assert max(errors(model, tmp_path)) < 1e-5


def test_open_sizes_take_an_input_shape(tmp_path):
    model = ModelBuilder()
    convolve(model, model.input([1, 1, 1, 4]), 3, stride=(2, 2))
    model.graph.tensors[0].shapeSignature = [-1, -1, -1, 4]
    assert list(errors(model, tmp_path, input_shape="6x9x4")) == [0]


def test_a_float32_model_can_be_calibrated(tmp_path):
    path = small_cnn("float32").save(tmp_path)
    samples = np.random.default_rng(0).standard_normal((20, 5, 4, 2), np.float32)
    network = read_network(path, "int8", calibrate=samples)
    ours = run_reference(network, {network.inputs[0].name: samples[0]})[network.outputs[0].name]
    assert np.abs(ours - run_litert(path, samples[:1])[-1]).max() < 0.1
    path = small_cnn("int8").save(tmp_path)
    assert "quantised already" in refusal(path, dtype="int8", calibrate=samples)
