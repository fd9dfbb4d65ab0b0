"""Exports published architectures from PyTorch to ONNX, with seeded weights, and sample inputs.

    python benchmarks/architectures.py FOLDER [NETWORK]...

It needs torch and onnxscript. The networks are untrained, so they serve for timing alone. Each
batch normalisation has seen the samples, which keeps the values in every layer of a usual size.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SAMPLES = 8
Activation = Callable[[], nn.Module]


def unit(
    inputs: int, outputs: int, kernel: int, activation: Activation, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    norm = nn.BatchNorm2d(outputs, momentum=None)
    # Centred on its activation's bend, an untrained layer amplifies noise, and int8 would ruin it.
    nn.init.constant_(norm.bias, 0 if activation is nn.Identity else 2)
    return nn.Sequential(conv, norm, activation())


class Excited(nn.Sequential):
    def __init__(self, width: int, narrow: int, inner: Activation, gate: Activation) -> None:
        squeeze, excite = nn.Conv2d(width, narrow, 1), nn.Conv2d(narrow, width, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), squeeze, inner(), excite, gate())

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * x


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def inverted(
    widths: Sequence[int], kernel: int, stride: int, activation: Activation, gate: nn.Module
) -> nn.Module:
    inputs, wide, outputs = widths
    layers = [unit(inputs, wide, 1, activation)] if wide != inputs else []
    layers += [unit(wide, wide, kernel, activation, stride, wide), gate]
    kind = Residual if stride == 1 and inputs == outputs else nn.Sequential
    return kind(*layers, unit(wide, outputs, 1, nn.Identity))


def mobilenet_v3_small() -> nn.Module:
    """Howard et al. 2019, table 2."""
    rows = [  # kernel, expanded width, outputs, stride, squeezed width
        *((3, 16, 16, 2, 8), (3, 72, 24, 2, 0), (3, 88, 24, 1, 0), (5, 96, 40, 2, 24)),
        *((5, 240, 40, 1, 64), (5, 240, 40, 1, 64), (5, 120, 48, 1, 32), (5, 144, 48, 1, 40)),
        *((5, 288, 96, 2, 72), (5, 576, 96, 1, 144), (5, 576, 96, 1, 144)),
    ]
    layers, width = [unit(3, 16, 3, nn.Hardswish, 2)], 16
    for index, (kernel, wide, outputs, stride, narrow) in enumerate(rows):
        gate = Excited(wide, narrow, nn.ReLU, nn.Hardsigmoid) if narrow else nn.Identity()
        activation = nn.ReLU if index < 3 else nn.Hardswish
        layers.append(inverted((width, wide, outputs), kernel, stride, activation, gate))
        width = outputs
    layers += [unit(width, 576, 1, nn.Hardswish), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(576, 1024), nn.Hardswish(), nn.Linear(1024, 1000))


def efficientnet_b0() -> nn.Module:
    """Tan and Le 2019, table 1."""
    rows = [  # kernel, expansion, outputs, stride, blocks
        *((3, 1, 16, 1, 1), (3, 6, 24, 2, 2), (5, 6, 40, 2, 2), (3, 6, 80, 2, 3)),
        *((5, 6, 112, 1, 3), (5, 6, 192, 2, 4), (3, 6, 320, 1, 1)),
    ]
    layers, width = [unit(3, 32, 3, nn.SiLU, 2)], 32
    for kernel, expansion, outputs, first_stride, blocks in rows:
        for stride in [first_stride] + [1] * (blocks - 1):
            gate = Excited(width * expansion, width // 4, nn.SiLU, nn.Sigmoid)
            widths, width = (width, width * expansion, outputs), outputs
            layers.append(inverted(widths, kernel, stride, nn.SiLU, gate))
    layers += [unit(width, 1280, 1, nn.SiLU), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(1280, 1000))


def silu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return unit(inputs, outputs, kernel, nn.SiLU, stride)


class Growing(nn.Module):
    """Each stage reads the last piece and adds another; a filter then reads them all."""

    def __init__(self, widths: Sequence[int], pieces: int, stages: Sequence[nn.Module]) -> None:
        super().__init__()
        inputs, outputs = widths
        self.pieces, self.stages = pieces, nn.ModuleList(stages)
        self.first = silu(inputs, pieces * outputs // 2, 1)
        self.last = silu((pieces + len(stages)) * outputs // 2, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        pieces = list(self.first(x).chunk(self.pieces, 1))
        for stage in self.stages:
            pieces.append(stage(pieces[-1]))
        return self.last(torch.cat(pieces, 1))


def c2f(inputs: int, outputs: int, blocks: int = 1, kind: type = nn.Sequential) -> nn.Module:
    half = outputs // 2
    stages = [kind(silu(half, half), silu(half, half)) for _ in range(blocks)]
    return Growing((inputs, outputs), 2, stages)


class Detector(nn.Module):
    """Shaped as YOLOv8n, with its decoding: boxes in pixels above 80 scores, for each anchor."""

    BINS, CLASSES, STRIDES = 16, 80, (8, 16, 32)

    def __init__(self, side: int) -> None:
        super().__init__()
        down = [
            nn.Sequential(silu(width // 2, width, 3, 2), c2f(width, width, blocks, Residual))
            for width, blocks in ((32, 1), (64, 2), (128, 2), (256, 1))
        ]
        pyramid = Growing((256, 256), 1, [nn.MaxPool2d(5, 1, 2)] * 3)
        self.fine = nn.Sequential(silu(3, 16, 3, 2), *down[:2])
        self.middle, self.coarse = down[2], nn.Sequential(down[3], pyramid)
        self.mix = nn.ModuleList([c2f(384, 128), c2f(192, 64), c2f(192, 128), c2f(384, 256)])
        self.shrink = nn.ModuleList([silu(64, 64, 3, 2), silu(128, 128, 3, 2)])
        self.boxes, self.scores = (
            nn.ModuleList(
                nn.Sequential(silu(width, n), silu(n, n), nn.Conv2d(n, n, 1))
                for width in (64, 128, 256)
            )
            for n in (4 * self.BINS, self.CLASSES)
        )
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(self.BINS)).view(1, -1, 1, 1)
        cells = [(x, y, n) for n in self.STRIDES for y, x in np.ndindex(side // n, side // n)]
        table = torch.tensor(cells).T[None].float()
        self.register_buffer("anchors", table[:, :2] + 0.5)
        self.register_buffer("strides", table[:, 2].clone())

    def forward(self, x: Tensor) -> Tensor:
        coarse = self.coarse(middle := self.middle(fine := self.fine(x)))
        middle = self.mix[0](torch.cat([functional.interpolate(coarse, scale_factor=2), middle], 1))
        levels = [self.mix[1](torch.cat([functional.interpolate(middle, scale_factor=2), fine], 1))]
        for shrink, mix, beside in zip(self.shrink, self.mix[2:], (middle, coarse), strict=True):
            levels.append(mix(torch.cat([shrink(levels[-1]), beside], 1)))
        heads = zip(levels, self.boxes, self.scores, strict=True)
        raw = torch.cat(
            [torch.cat([box(it), score(it)], 1).flatten(2) for it, box, score in heads], 2
        )
        bins, scores = raw.split((4 * self.BINS, self.CLASSES), 1)
        shares = bins.view(len(x), 4, self.BINS, -1).transpose(2, 1).softmax(1)
        before, after = self.expectation(shares).view(len(x), 4, -1).chunk(2, 1)
        first, last = self.anchors - before, self.anchors + after
        boxes = torch.cat([(first + last) / 2, last - first], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class Shuffled(nn.Module):
    """Ma et al. 2018, figure 3 (c) and (d)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half, stride = outputs // 2, 1 if inputs == outputs else 2

        def spatial(width: int) -> list[nn.Module]:
            return [
                unit(width, width, 3, nn.Identity, stride, width),
                unit(width, half, 1, nn.ReLU),
            ]

        self.left = nn.Sequential(*spatial(inputs)) if stride > 1 else None
        self.right = nn.Sequential(
            unit(inputs if self.left else half, half, 1, nn.ReLU), *spatial(half)
        )

    def forward(self, x: Tensor) -> Tensor:
        left, right = (self.left(x), x) if self.left else x.chunk(2, 1)
        x = torch.cat([left, self.right(right)], 1)
        return x.view(len(x), 2, -1, *x.shape[2:]).transpose(1, 2).reshape(x.shape)


def shufflenet_v2() -> nn.Module:
    """At half width, with a softmax."""
    layers, width = [unit(3, 24, 3, nn.ReLU, 2), nn.MaxPool2d(3, 2, 1)], 24
    for outputs in [48] * 4 + [96] * 8 + [192] * 4:
        layers.append(Shuffled(width, outputs))
        width = outputs
    layers += [unit(width, 1024, 1, nn.ReLU), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(1024, 1000), nn.Softmax(1))


class Level(nn.Module):
    """Of a U-Net. Its levels enlarge by a 2x2 and a 4x4 transposed filter, and linearly."""

    def __init__(self, inputs: int, width: int, enlargers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.down, self.up = (
            nn.Sequential(unit(n, width, 3, nn.ReLU), unit(width, width, 3, nn.ReLU))
            for n in (inputs, 2 * width)
        )
        self.inner = None
        if enlargers:
            deeper = Level(width, 2 * width, enlargers[1:])
            self.inner = nn.Sequential(nn.MaxPool2d(2), deeper, enlargers[0])

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.up(torch.cat([x, self.inner(x)], 1)) if self.inner else x


def unet() -> nn.Module:
    enlargers = [
        nn.ConvTranspose2d(16, 8, 2, 2),
        nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(32, 16, 1)),
        nn.Sequential(nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.ReLU()),
    ]
    last = nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
    stem = unit(3, 8, 3, nn.ReLU, 2)
    return nn.Sequential(stem, Level(8, 8, enlargers), nn.Conv2d(8, 4, 1), last, nn.Softmax(1))


NETWORKS: dict[str, tuple[Callable[[], nn.Module], int]] = {  # with the side of the image
    "mobilenet_v3_small": (mobilenet_v3_small, 224),
    "efficientnet_b0": (efficientnet_b0, 224),
    "detector": (lambda: Detector(192), 192),
    "shufflenet_v2": (shufflenet_v2, 224),
    "unet": (unet, 128),
}


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    make, side = NETWORKS[name]
    samples = functional.interpolate(torch.rand(SAMPLES, 3, 16, 16), side, mode="bilinear")
    with torch.no_grad():
        (model := make()).train()(samples)
    path = folder / f"{name}.onnx"
    torch.onnx.export(model.eval(), (samples[:1],), path, external_data=False, verbose=False)
    np.save(path.with_suffix(".npy"), samples.numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.networks:
        export(name, arguments.folder)


if __name__ == "__main__":
    main()
