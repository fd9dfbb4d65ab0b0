"""Seeded random CNNs in ONNX, with awkward sizes."""

import numpy as np

from tests.onnx_models import OnnxBuilder

ACTIVATIONS = [
    "Relu",
    "LeakyRelu",
    "Sigmoid",
    "Tanh",
    "HardSwish",
    "HardSigmoid",
    "Elu",
    "Softplus",
]


class _QuantizingBuilder(OnnxBuilder):
    """The QDQ form: int8 weights, and a rounding after each node with a zero point of its own."""

    def input(self, *shape):
        return self._rounded(super().input(*shape))

    def conv(self, source, channels, filters, kernel=(3, 3), **attributes):
        weights = self.whole_weights(filters, channels // attributes.get("group", 1), *kernel)
        return self.Conv(source, weights, self.weights(filters), **attributes)

    def __getattr__(self, kind):
        add = super().__getattr__(kind)
        if kind.endswith("Linear"):
            return add
        return lambda *operands, **attributes: self._rounded(add(*operands, **attributes))

    def _rounded(self, value):
        encoding = RandomGraph.SCALE, self.random.integers(-20, 20)
        return self.dequantized(self.quantized(value, *encoding), *encoding)


class RandomGraph:
    """Each method puts one more block on `value`, and keeps `shape` (channels, rows, columns)."""

    SCALE = 0.03  # of every tensor, if it is quantised

    def __init__(self, seed, blocks=6, softmax=True, quantized=False):
        self.model = _QuantizingBuilder(19, seed) if quantized else OnnxBuilder(19, seed)
        self.random = self.model.random
        self.shape = [self.pick(1, 5), self.pick(5, 11), self.pick(5, 11)]
        self.value = self.model.input("batch", *self.shape)
        kinds = [getattr(self, name) for name in dir(self) if name.startswith("block_")]
        self.block_convolution()
        for _ in range(blocks):
            self.choose(*kinds, self.block_convolution)()
        if self.pick(0, 2):
            self.head(softmax)

    def save(self, folder):
        return self.model.save(folder, self.value)

    def pick(self, low, high):
        return int(self.random.integers(low, high + 1))

    def choose(self, *options):
        return options[self.pick(0, len(options) - 1)]

    def window(self, most_dilation):
        """Attributes that fit the image, which shrinks to the output."""
        axes = []
        for axis in (1, 2):
            size = self.shape[axis]
            kernel = self.pick(1, min(size, 4))
            dilation = self.pick(1, most_dilation) if 2 * kernel <= size else 1
            stride = self.choose(1, 1, 2, 3) if size > 4 else 1
            before, after = self.pick(0, kernel - 1), self.pick(0, kernel - 1)
            self.shape[axis] = (size + before + after - (kernel - 1) * dilation - 1) // stride + 1
            axes.append((kernel, stride, dilation, before, after))
        kernel, strides, dilations, before, after = zip(*axes, strict=True)
        return {
            "kernel_shape": kernel,
            "strides": strides,
            "dilations": dilations,
            "pads": before + after,
        }

    def block_convolution(self):
        channels = self.shape[0]
        groups = self.choose(1, 1, channels, 2 - channels % 2)
        self.shape[0] = groups * self.pick(1, max(6 // groups, 2))
        window = self.window(2)
        self.value = self.model.conv(
            self.value, channels, self.shape[0], window["kernel_shape"], group=groups, **window
        )

    def block_pool(self):
        kind, options = self.choose(
            ("MaxPool", {}), ("AveragePool", {"count_include_pad": self.pick(0, 1)})
        )
        self.value = getattr(self.model, kind)(self.value, **self.window(1), **options)

    def block_activation(self):
        self.value = getattr(self.model, self.choose(*ACTIVATIONS))(self.value)

    def block_clip(self):
        self.value = self.model.Clip(self.value, -0.5, 1.5)

    def block_normalization(self):
        self.value = self.model.normalized(self.value, self.shape[0])

    def block_constant(self):
        constant = self.model.weights(1, *(self.choose(1, size) for size in self.shape))
        kind = self.choose("Add", "Sub", "Mul", "PRelu")
        operands = [self.value, 3 * constant][:: 1 if kind == "PRelu" else self.choose(1, -1)]
        self.value = getattr(self.model, kind)(*operands)

    def block_residual(self):
        branch = self.model.conv(self.value, self.shape[0], self.shape[0], pads=[1] * 4)
        self.value = getattr(self.model, self.choose("Add", "Add", "Sub"))(self.value, branch)

    def block_excitation(self):
        gate = self.model.Sigmoid(self.model.GlobalAveragePool(self.value))
        self.value = self.model.Mul(self.value, gate)

    def block_concatenation(self):
        axis = self.choose(1, 1, 2, 3)
        self.value = self.model.Concat(self.value, self.model.Tanh(self.value), axis=axis)
        self.shape[axis - 1] *= 2

    def block_padding(self):
        mode = self.choose("constant", "constant", "edge", "reflect")
        before, after = ([self.pick(0, min(2, size - 1)) for size in self.shape] for _ in range(2))
        fill = self.choose(0.0, 0.25)
        self.value = self.model.Pad(self.value, [0, *before, 0, *after], fill, mode=mode)
        self.shape = np.sum([self.shape, before, after], axis=0).tolist()

    def block_slice(self):
        axis, step = self.pick(0, 2), self.choose(1, 2, -1)
        start, end = (self.pick(0, self.shape[axis] // 2), 99) if step > 0 else (-1, -99)
        self.value = self.model.Slice(self.value, [start], [end], [axis + 1], [step])
        self.shape[axis] = len(range(self.shape[axis])[start:end:step])

    def block_transposition(self):
        order = self.random.permutation(3).tolist()
        self.value = self.model.Transpose(self.value, perm=[0, *(axis + 1 for axis in order)])
        self.shape = [self.shape[axis] for axis in order]

    def block_upsampling(self):
        scales = [1, self.pick(1, 2), self.pick(1, 3)]
        self.value = self.model.Resize(self.value, "", np.float32([1, *scales]))
        self.shape = np.multiply(self.shape, scales).tolist()

    def head(self, softmax):
        flat, weights = self.model.Flatten(self.value), self.model.weights(7, np.prod(self.shape))
        if self.pick(0, 1):
            self.value = self.model.Gemm(flat, weights, self.model.weights(7), transB=1)
        else:
            self.value = self.model.Add(self.model.MatMul(flat, weights.T), self.model.weights(7))
        if softmax:
            self.value = getattr(self.model, self.choose("Softmax", "LogSoftmax"))(self.value)
