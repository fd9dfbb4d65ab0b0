"""The `.npz` file that gives a float32 network YAML its weights."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from cotune.graph import limits
from cotune.graph.limits import shape_text
from cotune.problems import Problems, nearest, quote, read_file
from cotune.readers.yaml.outline import Node

Filters = dict[str, tuple[np.ndarray, np.ndarray]]
# What `zipfile` and `numpy.load` raise between them on a damaged archive.
_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError, TokenError)


def read_weights(path: Path, nodes: Sequence[Node]) -> Filters:
    """Weights and biases by layer name. A bias that is left out is zero."""
    problems, arrays = Problems(path), _load(path)
    filters = {}
    for node in nodes:
        if node.weight_shape is None:
            continue
        count = node.weight_shape[0]
        arrays.setdefault(f"{node.name}.bias", np.zeros(count))
        weights = _take(arrays, f"{node.name}.weight", _layouts(node, node.weight_shape), problems)
        bias = _take(arrays, f"{node.name}.bias", [(count,)], problems)
        if weights is not None and bias is not None:
            filters[node.name] = weights.reshape(node.weight_shape), bias
    for name in arrays:
        problems.add(f"no layer uses the array {quote(name)}; names are LAYER.weight or LAYER.bias")
    problems.check()
    return filters


def _load(path: Path) -> dict[str, np.ndarray]:
    content = io.BytesIO(read_file(path, limits.MODEL_FILE_BYTES))
    limit_bytes = 8 * limits.WEIGHT_ELEMENTS
    try:
        with np.lib.npyio.NpzFile(content) as archive:
            if archive.zip and sum(item.file_size for item in archive.zip.filelist) > limit_bytes:
                Problems(path).fail(f"it unpacks to more than the limit of {limit_bytes:,} bytes")
            return {name: np.asarray(archive[name]) for name in archive.files}
    except (*_DAMAGE, MemoryError) as error:
        Problems(path).fail(f"not a readable .npz file: {error}")


def _layouts(node: Node, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The shapes that hold a layer's weights in the same order, the usual one first."""
    if len(node.shape) == 1 and len(shape) == 4:
        return [(shape[0], shape[3]), shape, (shape[0], *node.sources[0].shape)]
    return [shape]


def _take(
    arrays: dict[str, np.ndarray], name: str, shapes: list[tuple[int, ...]], problems: Problems
) -> np.ndarray | None:
    if name not in arrays:
        guess = nearest(name, arrays)
        hint = f"; the nearest is {quote(guess)}" if guess else ""
        problems.add(f"the array {quote(name)} is missing{hint}")
        return None
    array = arrays.pop(name)
    if array.dtype.kind not in "fiu":
        problems.add(f"{quote(name)} holds {array.dtype}, not real numbers")
    elif array.shape not in shapes:
        axes = {1: "outputs", 2: "outputs x inputs", 4: "outputs x height x width x inputs"}
        problems.add(
            f"{quote(name)} is {shape_text(array.shape)}, but the layer needs "
            f"{shape_text(shapes[0])} ({axes[len(shapes[0])]})"
        )
    elif not (np.abs(array) <= np.finfo(np.float32).max).all():
        problems.add(f"{quote(name)} holds NaN, infinity or a value too large for float32")
    else:
        return np.ascontiguousarray(array, np.float32)
    return None
