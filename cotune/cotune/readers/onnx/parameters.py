"""Which of an ONNX model's constants are learned, and the model with new values of them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from cotune.readers.learning import Use, learned_constants
from cotune.readers.onnx.file import load_model, names_read, needed_nodes

# By operator, the inputs that are weights.
_WEIGHTS = {
    "MatMul": (0, 1),
    "Gemm": (0, 1, 2),
    "PRelu": (1,),
    **dict.fromkeys(("Conv", "BatchNormalization", "LayerNormalization"), (1, 2)),
    **dict.fromkeys(("InstanceNormalization", "GroupNormalization", "RMSNormalization"), (1, 2)),
}
_AFFINE = ("Add", "Mul")
_SHAPING = ("Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity")


def untie(model: onnx.ModelProto) -> None:
    """PyTorch stores equal weights once, and names the others through `Identity` nodes."""
    graph = model.graph
    stored = {it.name: it for it in graph.initializer}
    for node in list(graph.node) if model.ir_version >= 4 else ():
        if node.op_type == "Identity" and node.input[0] in stored:
            graph.initializer.append(stored[node.input[0]])
            graph.initializer[-1].name = node.output[0]
            graph.node.remove(node)


def learned_names(model: onnx.ModelProto) -> dict[str, list[tuple[int, onnx.NodeProto]]]:
    """The initializers that training changes, with their numbered readers."""
    floats = {it.name: it for it in model.graph.initializer if it.data_type == it.FLOAT}
    stored, uses = {name: name for name in floats}, []  # by each name of a reshaped one too
    for index, node in needed_nodes(model.graph):
        kind = node.op_type
        if kind in _SHAPING and node.input[0] in stored:
            stored[node.output[0]] = stored[node.input[0]]
        else:
            read = [stored.get(it, it) for it in names_read(node)]
            weights = _WEIGHTS.get(kind, ())
            uses.append(Use((index, node), read, node.output, weights, kind in _AFFINE))
    return learned_constants(
        uses, lambda name: onnx.numpy_helper.to_array(floats[name]) if name in floats else None
    )


def saved(path: Path, parameters: Mapping[str, np.ndarray], out: Path) -> dict[Path, bytes]:
    """As one file, also if the original has external data."""
    model, _ = load_model(path)
    untie(model)
    for tensor in model.graph.initializer:
        if tensor.name in parameters:
            tensor.CopyFrom(onnx.numpy_helper.from_array(parameters[tensor.name], tensor.name))
    return {out: model.SerializeToString()}
