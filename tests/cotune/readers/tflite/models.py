"""Pieces of .tflite models that several tests build, and how they are read."""

import numpy as np
import pytest

from cotune.errors import InputError
from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from tests.litert import ModelBuilder, run_litert

SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)


def slide(size, kernel, stride, dilation, padding):
    spans = [
        (k - 1) * d + 1 if padding == VALID else 1 for k, d in zip(kernel, dilation, strict=True)
    ]
    return [(n - span) // s + 1 for n, span, s in zip(size, spans, stride, strict=True)]


def convolve(
    model, source, filters, kernel=(3, 3), stride=(1, 1), dilation=(1, 1), padding=SAME,
    groups=1, activation=NONE, depthwise=False, **options,
):  # fmt: skip
    _, *size, channels = model.graph.tensors[source].shape
    output = model.tensor([1, *slide(size, kernel, stride, dilation, padding), filters])
    fields = {
        "padding": padding,
        "strideH": stride[0],
        "strideW": stride[1],
        "dilationHFactor": dilation[0],
        "dilationWFactor": dilation[1],
        "fusedActivationFunction": activation,
    }
    if depthwise:
        inputs = [source, *model.filters((1, *kernel, filters), 3, **options)]
        fields["depthMultiplier"] = filters // channels
        return model.operator(
            "DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2DOptions", **fields
        )
    inputs = [source, *model.filters((filters, *kernel, channels // groups), **options)]
    return model.operator("CONV_2D", inputs, output, "Conv2DOptions", **fields)


def pool(model, kind, source, kernel, stride, padding=VALID, activation=NONE):
    tensor = model.graph.tensors[source]
    _, *size, channels = tensor.shape
    output = model.tensor([1, *slide(size, kernel, stride, (1, 1), padding), channels])
    model.graph.tensors[output].quantization = tensor.quantization
    return model.operator(
        kind, [source], output, "Pool2DOptions", padding=padding, strideH=stride[0],
        strideW=stride[1], filterHeight=kernel[0], filterWidth=kernel[1],
        fusedActivationFunction=activation,
    )  # fmt: skip


def small_cnn(dtype="int8"):
    model = ModelBuilder(dtype)
    first = convolve(model, model.input([1, 5, 4, 2]), 2, activation=RELU)
    second = convolve(model, first, 2, depthwise=True)
    total = model.operator("ADD", [first, second], model.tensor([1, 5, 4, 2]), "AddOptions")
    pooled = pool(model, "MAX_POOL_2D", total, (2, 2), (2, 2))
    inputs = [pooled, *model.filters((3, 8))]
    logits = model.operator(
        "FULLY_CONNECTED", inputs, model.tensor([1, 3]), "FullyConnectedOptions"
    )
    shares = model.tensor([1, 3], 1 / 256, -128)
    model.operator("SOFTMAX", [logits], shares, "SoftmaxOptions", beta=1.0)
    return model


def refusal(model, folder, dtype=None):
    with pytest.raises(InputError) as error:
        read_network(model.save(folder), dtype)
    return str(error.value)


IMAGE = [1, 6, 8, 4]


def plain(kind, shape, *operands, options=None, scale=None, **fields):
    """Lists become int32 constants. Without a scale, the output keeps that of the input."""

    def add(model, image):
        inputs = [model.constant(np.int32(it)) for it in operands]
        output = model.tensor(shape, scale) if scale else model.like(image, shape)
        return model.operator(kind, [image, *inputs], output, options, **fields)

    return add


def errors(model, folder, run=run_reference, **options):
    """Of each output of the model."""
    network = read_network(path := model.save(folder), **options)
    inputs = sample_inputs(network.inputs)
    ours, theirs = run(network, inputs), run_litert(path, inputs.values(), model.graph.outputs)
    for tensor, expected in zip(network.outputs, theirs, strict=True):
        assert ours[tensor.name].dtype == expected.dtype
        assert expected.shape in (tensor.shape, (1, *tensor.shape))
        assert len(np.unique(expected)) > 2
        yield np.abs(ours[tensor.name].astype(float) - expected).max()
