"""Builds a Darknet network with its weights, and works out its output layer by layer.

The arithmetic is plain NumPy in Darknet's own layout, channels × height × width, and shares no
code with the reader.
"""

import numpy as np

ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky": lambda x: np.where(x > 0, x, x / 10),
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
}


class DarknetBuilder:
    """Each method adds a section. `results` has the input, and then each layer's output."""

    def __init__(self, channels, height, width):
        self.random = np.random.default_rng(0)
        self.results = [self.random.random((channels, height, width), np.float32)]
        self.text = f"[net]\nbatch=64\nheight={height}\nwidth={width}\nchannels={channels}\n"
        self._numbers = []

    def save(self, folder, version=(0, 2)):
        images_seen = bytes(8 if version >= (0, 2) else 4)
        header = np.int32([*version, 0]).tobytes() + images_seen
        (folder / "net.weights").write_bytes(header + b"".join(self._numbers))
        (folder / "net.cfg").write_text(self.text)
        return folder / "net.cfg"

    def add(self, kind, result, **keys):
        self.text += f"\n[{kind}]\n" + "".join(f"{key}={it}\n" for key, it in keys.items())
        self.results.append(ACTIVATIONS[keys.get("activation", "linear")](result))

    def convolutional(self, filters, size, activation, stride=1, pad=1, groups=1, normalize=0):
        patches = self._patches(size, stride, [pad * (size // 2)] * 2)
        bias = self._draw(filters, 1, 1)
        gain, mean = self._statistics(filters) if normalize else (1, 0)
        weights = self._draw(filters, len(patches) // groups, size, size)
        pairs = zip(np.split(weights, groups), np.split(patches, groups), strict=True)
        sums = np.concatenate([np.einsum("fcij,cyxij->fyx", *pair) for pair in pairs])
        self.add(
            "convolutional", (sums - mean) * gain + bias, filters=filters, size=size, stride=stride,
            pad=pad, groups=groups, batch_normalize=normalize, activation=activation,
        )  # fmt: skip

    def local(self, filters, size, stride, pad):
        patches = self._patches(size, stride, [pad] * 2)
        channels, rows, columns = patches.shape[:3]
        bias = self._draw(filters, rows, columns)
        weights = self._draw(rows, columns, filters, channels, size, size)
        result = np.einsum("yxfcij,cyxij->fyx", weights, patches) + bias
        self.add(
            "local", result, filters=filters, size=size, stride=stride, pad=pad, activation="leaky"
        )

    def connected(self, units, activation, normalize=0):
        bias, weights = self._draw(units, 1, 1), self._draw(units, self.results[-1].size)
        gain, mean = self._statistics(units) if normalize else (1, 0)
        sums = (weights @ self.results[-1].ravel()).reshape(units, 1, 1)
        result = (sums - mean) * gain + bias
        self.add(
            "connected", result, output=units, batch_normalize=normalize, activation=activation
        )

    def maxpool(self, size, stride):
        patches = self._patches(size, stride, [(size - 1) // 2, size // 2], -np.inf)
        self.add("maxpool", patches.max(axis=(3, 4)), size=size, stride=stride)

    def avgpool(self):
        self.add("avgpool", self.results[-1].mean(axis=(1, 2), keepdims=True))

    def route(self, *layers):
        parts = [self.results[1:][index] for index in layers]
        self.add("route", np.concatenate(parts), layers=", ".join(map(str, layers)))

    def shortcut(self, layer, activation):
        total, other = self.results[-1].copy(), self.results[layer]
        step = other.shape[2] // total.shape[2]
        total[: len(other)] += other[: len(total), ::step, ::step]
        self.add("shortcut", total, **{"from": layer}, activation=activation)

    def upsample(self, stride):
        self.add("upsample", np.kron(self.results[-1], np.ones((1, stride, stride))), stride=stride)

    def reorg(self, stride):
        """It reads the image's memory as fewer and larger planes."""
        _, height, width = self.results[-1].shape
        planes = self.results[-1].reshape(-1, height * stride, width * stride)
        parts = np.stack([planes[:, y::stride, x::stride] for y, x in np.ndindex(stride, stride)])
        self.add("reorg", parts.reshape(-1, height // stride, width // stride), stride=stride)

    def crop(self, height, width):
        top, left = np.subtract(self.results[-1].shape[1:], (height, width)) // 2
        centre = self.results[-1][:, top : top + height, left : left + width]
        self.add("crop", 2 * centre - 1, crop_height=height, crop_width=width, flip=1)

    def softmax(self, groups=1):
        powers = np.exp(self.results[-1].reshape(groups, -1))
        shares = powers / powers.sum(axis=1, keepdims=True)
        self.add("softmax", shares.reshape(self.results[-1].shape), groups=groups)

    def _patches(self, size, stride, margins, fill=0.0):
        padded = np.pad(self.results[-1], [(0, 0), margins, margins], constant_values=fill)
        windows = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (1, 2))
        return windows[:, ::stride, ::stride]

    def _draw(self, *shape, low=-0.4):
        values = self.random.uniform(low, 0.4, shape).astype(np.float32)
        self._numbers.append(values.tobytes())
        return values.astype(np.float64)

    def _statistics(self, count):
        scale, mean = self._draw(count, 1, 1), self._draw(count, 1, 1)
        return scale / np.sqrt(self._draw(count, 1, 1, low=0.001) + 1e-5), mean


def classifier():
    net = DarknetBuilder(3, 15, 19)
    net.crop(12, 16)
    net.convolutional(4, 3, "leaky", normalize=1)
    net.convolutional(8, 3, "linear", stride=2, groups=2)
    net.shortcut(-2, "relu")
    net.convolutional(8, 3, "tanh", groups=8, normalize=1)
    net.shortcut(-2, "linear")
    net.maxpool(3, 1)
    net.local(3, 3, 2, 1)
    net.add("dropout", net.results[-1], probability=0.5)
    net.connected(12, "logistic", normalize=1)
    net.connected(6, "linear")
    net.softmax(2)
    return net


def detector():
    net = DarknetBuilder(2, 8, 12)
    net.convolutional(4, 3, "leaky", normalize=1)
    net.maxpool(2, 2)
    net.maxpool(2, 1)
    net.route(0)
    net.reorg(2)
    net.route(-1, 2)
    net.convolutional(6, 1, "linear")
    net.upsample(2)
    net.route(-1, 0)
    net.convolutional(6, 2, "linear", pad=0)
    return net


def pooling():
    net = DarknetBuilder(2, 7, 5)
    net.maxpool(2, 2)
    net.local(5, 2, 1, 0)
    net.avgpool()
    return net
