"""Writes a small ONNX classifier and images for it to the current folder, without PyTorch.

It tells which of four ways the stripes of a noisy image run. Its filters are random, and its last
layer is fitted by least squares.
"""

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

SIDE, FILTERS, CLASSES = 16, 16, 4
random = np.random.default_rng(0)


def stripes(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Images in NCHW, and their labels."""
    labels = np.arange(count) % CLASSES
    angles = labels.reshape(-1, 1, 1, 1) * np.pi / CLASSES
    rows, columns = np.mgrid[:SIDE, :SIDE]
    phases = random.uniform(0, 2 * np.pi, angles.shape)
    waves = np.sin(1.5 * (rows * np.cos(angles) + columns * np.sin(angles)) + phases)
    return (waves + random.normal(0, 0.3, waves.shape)).astype(np.float32), labels


def fit(images: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    filters = random.normal(0, 1 / 3, (FILTERS, 1, 3, 3))
    maps = np.einsum("ncyxij,fcij->nfyx", sliding_window_view(images, (3, 3), (2, 3)), filters)
    features = np.maximum(maps, 0).mean(axis=(2, 3))
    centred, targets = features - features.mean(axis=0), 8 * np.eye(CLASSES)[labels]
    dense = np.linalg.solve(centred.T @ centred + np.eye(FILTERS), centred.T @ targets)
    return {"filters": filters, "dense": dense, "bias": -features.mean(axis=0) @ dense}


def model(weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    nodes = [
        helper.make_node("Conv", ["image", "filters"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["maps"]),
        helper.make_node("GlobalAveragePool", ["maps"], ["means"]),
        helper.make_node("Flatten", ["means"], ["features"]),
        helper.make_node("Gemm", ["features", "dense", "bias"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "stripes",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["n", 1, SIDE, SIDE])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["n", CLASSES])],
        [numpy_helper.from_array(it.astype(np.float32), name) for name, it in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


if __name__ == "__main__":
    onnx.save(model(fit(*stripes(400))), "stripes.onnx")
    np.save("samples.npy", stripes(100)[0])
    np.save("images.npy", stripes(8)[0])
