"""Trains a small PyTorch classifier of handwritten digits, and writes the tutorial's files.

The images are scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak.
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

digits = load_digits()
images, labels = np.float32(digits.images[:, None] / 16), digits.target
HELD_OUT = 400

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3),
    nn.BatchNorm2d(16),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(16 * 3 * 3, 10),
)
x, y = torch.from_numpy(images[HELD_OUT:]), torch.from_numpy(labels[HELD_OUT:])
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(10):
    for some in torch.randperm(len(x)).split(64):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[some]), y[some]).backward()
        optimizer.step()

names = {"input_names": ["image"], "output_names": ["scores"]}
torch.onnx.export(model.eval(), (x[:1],), "digits.onnx", **names, verbose=False)
np.save("samples.npy", images[HELD_OUT : HELD_OUT + 100])
np.save("images.npy", images[:HELD_OUT])
np.save("labels.npy", labels[:HELD_OUT])
np.save("eight.npy", images[10:18])
