"""ONNX models that several tests read."""

import numpy as np

from tests.onnx_models import (
    OnnxBuilder,
)

CHANNEL = np.float32([0.5, -1, 2, 0.25]).reshape(4, 1, 1)
# Each takes a 1x4x7x9 image. Together they hold every operator's kernel.
OPERATORS = {
    "conv": lambda m, x: m.conv(x, 4, 5, (2, 3), strides=[2, 1], pads=[0, 2, 1, 0]),
    "same_lower": lambda m, x: m.conv(x, 4, 3, (4, 2), auto_pad="SAME_LOWER", strides=[1, 2]),
    "groups": lambda m, x: m.conv(x, 4, 6, group=2, dilations=[2, 3]),
    "conv_1d": lambda m, x: m.conv(m.Reshape(x, [1, 4, 63]), 4, 3, (5,), strides=[3], pads=[1, 2]),
    "transposed": lambda m, x: m.ConvTranspose(x, m.weights(4, 2, 3, 2), strides=[2, 2]),
    "max_pool": lambda m, x: m.MaxPool(x, kernel_shape=[3, 2], strides=[3, 2], ceil_mode=1),
    "average_pool": lambda m, x: m.AveragePool(x, kernel_shape=[2, 4], pads=[1, 1, 0, 2]),
    "pool_1d": lambda m, x: m.MaxPool(m.Reshape(x, [1, 4, 63]), kernel_shape=[4], strides=[3]),
    "global_mean": lambda m, x: m.GlobalAveragePool(x),
    "global_max": lambda m, x: m.GlobalMaxPool(x),
    "mean": lambda m, x: m.ReduceMean(x, axes=[1, 3], keepdims=0),
    "add": lambda m, x: m.Add(x, m.ReduceMax(x, axes=[2])),
    "subtract": lambda m, x: m.Sub(CHANNEL, x),
    "multiply": lambda m, x: m.Mul(m.ReduceMean(x, axes=[1]), m.GlobalMaxPool(x)),
    "divide": lambda m, x: m.Div(x, CHANNEL),
    "maximum": lambda m, x: m.Max(x, m.Min(m.Neg(x), CHANNEL)),
    "relu": lambda m, x: m.Relu(x),
    "relu6": lambda m, x: m.Clip(m.Mul(x, 5.0), 0.0, 6.0),
    "clip": lambda m, x: m.Clip(x, "", 0.5),
    "abs": lambda m, x: m.Abs(x),
    "leaky_relu": lambda m, x: m.LeakyRelu(x, alpha=0.2),
    "prelu": lambda m, x: m.PRelu(x, CHANNEL),
    "sigmoid": lambda m, x: m.Sigmoid(x),
    "tanh": lambda m, x: m.Tanh(x),
    "hard_sigmoid": lambda m, x: m.HardSigmoid(x, alpha=0.4),
    "hard_swish": lambda m, x: m.HardSwish(x),
    "elu": lambda m, x: m.Selu(m.Elu(x, alpha=0.7)),
    "softplus": lambda m, x: m.Softplus(x),
    "softmax": lambda m, x: m.Softmax(x, axis=1),
    "log_softmax": lambda m, x: m.LogSoftmax(x, axis=2),
    "lrn": lambda m, x: m.LRN(x, size=3, alpha=0.5),
    "concatenate": lambda m, x: m.Concat(x, m.weights(1, 4, 2, 9), x, axis=2),
    "pad": lambda m, x: m.Pad(x, [0, 1, 2, 0, 0, 0, 1, 3], 1.5),
    "reflect": lambda m, x: m.Pad(x, [0, 0, 2, 1, 0, 0, 1, 3], mode="reflect"),
    "slice": lambda m, x: m.Slice(x, [1, -2], [99, 0], [1, 3], [2, -3]),
    "split": lambda m, x: m.Sub(*m.Split(x, axis=1, outputs=2)),
    "gather": lambda m, x: m.Gather(x, [5, 0, 1, -1, 3], axis=3),
    "transpose": lambda m, x: m.Transpose(x, perm=[0, 3, 1, 2]),
    "upsample": lambda m, x: m.Resize(x, "", np.float32([1, 1, 2, 3])),
    "bilinear": lambda m, x: m.Resize(x, "", "", [1, 4, 10, 5], mode="linear"),
    "depth_to_space": lambda m, x: m.DepthToSpace(x, blocksize=2, mode="CRD"),
    "requantize": lambda m, x: m.dequantized(m.quantized(x, 0.02, -7), 0.02, -7),
}


def small_cnn(opset=17, batch=1):
    model = OnnxBuilder(opset)
    stem = model.Relu(model.conv(model.input(batch, 3, 8, 10), 3, 6, pads=[1] * 4))
    block = model.Add(stem, model.conv(stem, 6, 6, pads=[1] * 4, group=6))
    pooled = model.MaxPool(block, kernel_shape=[2, 2], strides=[2, 2])
    model.Gemm(model.Flatten(pooled), model.weights(5, 120), model.weights(5), transB=1)
    return model


def every_operator(folder):
    model = OnnxBuilder()
    image = model.input(1, 4, 7, 9)
    return model.save(folder, *(add(model, image) for add in OPERATORS.values()))
