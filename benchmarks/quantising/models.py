"""The benchmark's networks, exported from PyTorch, and their data."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from torch import nn

# Photographs that come inside scikit-image's package. No crop of one set is in the other.
_FOR_SAMPLES = ("astronaut", "coffee", "rocket", "camera", "brick", "retina", "coins")
_FOR_INPUTS = ("chelsea", "stereo_motorcycle", "immunohistochemistry", "clock", "grass", "moon")
_IMAGENET = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


class Case(NamedTuple):
    path: Path
    samples: np.ndarray
    inputs: np.ndarray  # held out from training and from calibration
    is_classifier: bool = True


def unit(inputs: int, outputs: int, kernel: int, activation: type, **options: int) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class Inverted(nn.Module):
    """MobileNetV3's block: expand, depthwise, squeeze and excite, project."""

    def __init__(self, width: int, activation: type) -> None:
        super().__init__()
        wide = 3 * width
        self.expand = nn.Sequential(
            unit(width, wide, 1, activation), unit(wide, wide, 3, activation, groups=wide)
        )
        squeeze, excite = nn.Conv2d(wide, width, 1), nn.Conv2d(width, wide, 1)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid())
        self.project = unit(wide, width, 1, nn.Identity)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wide = self.expand(x)
        return x + self.project(wide * self.gate(wide))


DIGITS = {
    "dense": lambda: [nn.Flatten(), nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, 10)],
    "cnn": lambda: [
        *(unit(1, 16, 3, nn.ReLU), nn.MaxPool2d(2), unit(16, 32, 3, nn.ReLU)),
        *(nn.Flatten(), nn.Linear(512, 10)),
    ],
    "mobile": lambda: [
        *(unit(1, 16, 3, nn.Hardswish, stride=2), Inverted(16, nn.ReLU)),
        *(Inverted(16, nn.Hardswish), unit(16, 48, 1, nn.ReLU6)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, 10)),
    ],
}


def digits(name: str, folder: Path) -> Case:
    """Trained on 1,000 images, of which 100 are the samples. The other 797 are the inputs."""
    data, path = load_digits(), folder / f"{name}.onnx"
    order = np.random.default_rng(0).permutation(len(data.images))
    images, labels = np.float32(data.images[order, None] / 16), data.target[order]
    if not path.exists():
        torch.manual_seed(0)
        model = nn.Sequential(*DIGITS[name]())
        optimizer = torch.optim.Adam(model.parameters(), 0.005)
        x, y = torch.from_numpy(images), torch.from_numpy(labels)
        for _ in range(15):
            for some in torch.randperm(1000).split(50):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(x[some]), y[some]).backward()
                optimizer.step()
        _export(model, images, path)
    return Case(path, images[:100], images[1000:])


class Residual(nn.Module):
    """With the names that the published weights have."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(outputs), nn.BatchNorm2d(outputs)
        self.downsample = unit(inputs, outputs, 1, nn.Identity, stride=2) if stride > 1 else None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu()))
        return (change + (self.downsample(x) if self.downsample else x)).relu()


def resnet18(folder: Path) -> Case:
    samples, inputs = ((it - _IMAGENET[0]) / _IMAGENET[1] for it in _photographs(224))
    if not (path := folder / "resnet18.onnx").exists():
        model = nn.Sequential()
        model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        model.relu, model.pool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        for stage, width in enumerate((64, 128, 256, 512), 1):
            blocks = Residual(max(width // 2, 64), width), Residual(width, width)
            model.add_module(f"layer{stage}", nn.Sequential(*blocks))
        model.mean, model.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        model.fc = nn.Linear(512, 1000)
        weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
        model.load_state_dict(load_file(weights))
        _export(model, samples, path)
    return Case(path, samples, inputs)


def fastestdet(path: Path) -> Case:
    """It takes BGR from 0 to 1."""
    samples, inputs = (np.ascontiguousarray(it[:, ::-1]) for it in _photographs(352))
    return Case(path, samples, inputs, is_classifier=False)


def _photographs(side: int) -> list[np.ndarray]:
    """100 random crops as samples and 48 as inputs, in NCHW from 0 to 1."""
    random, sets = np.random.default_rng(0), []
    for names, count in ((_FOR_SAMPLES, 100), (_FOR_INPUTS, 48)):
        arrays = (getattr(skimage.data, name)() for name in names)
        images = [Image.fromarray(it[0] if isinstance(it, tuple) else it) for it in arrays]
        crops = []
        for index in range(count):
            image = images[index % len(images)].convert("RGB")
            size = int(min(image.size) * random.uniform(0.5, 1))
            left, top = (int(random.integers(it - size + 1)) for it in image.size)
            box = left, top, left + size, top + size
            crops.append(np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box)))
        sets.append(np.ascontiguousarray(np.float32(crops).transpose(0, 3, 1, 2) / 255))
    return sets


def _export(model: nn.Module, samples: np.ndarray, path: Path) -> None:
    example = (torch.from_numpy(samples[:1]),)
    torch.onnx.export(model.eval(), example, path, external_data=False, verbose=False)
