"""Users' arrays: their files, and their check against a network's inputs."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from cotune.errors import InputError
from cotune.network.reference import array_shape
from cotune.problems import not_one_of
from cotune_sw.layers import Tensor
from cotune_sw.operators import DType

Arrays = np.ndarray | Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Batch:
    """The inputs of each inference, by name."""

    inferences: Sequence[Mapping[str, np.ndarray]]
    has_leading_axis: bool

    def stack(self, tensor: Tensor, results: Sequence[np.ndarray]) -> np.ndarray:
        """An output, with a leading axis if the inputs had one."""
        stacked = np.stack([result.reshape(array_shape(tensor)) for result in results])
        return stacked if self.has_leading_axis else stacked[0]


def read_batch(inputs: Arrays | str | PathLike[str], tensors: Sequence[Tensor]) -> Batch:
    """`make_batch`, for arrays or for the file that holds them."""
    if not isinstance(inputs, str | PathLike):
        return make_batch(inputs, tensors)
    arrays = load_arrays(Path(inputs))
    try:
        return make_batch(arrays, tensors)
    except InputError as error:
        raise InputError(f"{inputs}: {error}") from None


def make_batch(arrays: Arrays, tensors: Sequence[Tensor]) -> Batch:
    """Raises `InputError` unless the arrays have the model's own names, types and shapes."""
    names = [tensor.name for tensor in tensors]
    if not isinstance(arrays, Mapping):
        if len(tensors) > 1:
            raise InputError(
                f"the network has {len(names)} inputs; give them by name, in an .npz: "
                + ", ".join(map(repr, names))
            )
        arrays = {names[0]: arrays}
    problems = [not_one_of("input", name, names) for name in arrays if name not in names]
    problems += [f"input {name!r} is missing" for name in names if name not in arrays]
    if problems:
        raise InputError("\n".join(problems))

    checked = {it.name: _checked(np.asarray(arrays[it.name]), it) for it in tensors}
    leading = {checked[it.name].shape[: -len(array_shape(it)) or None] for it in tensors}
    if len(leading) > 1:
        shapes = ", ".join(f"{name!r} has shape {array.shape}" for name, array in checked.items())
        raise InputError(f"the inputs differ in their leading axis: {shapes}")
    if leading == {()}:
        return Batch([checked], has_leading_axis=False)
    columns = zip(*checked.values(), strict=True)
    return Batch([dict(zip(names, row, strict=True)) for row in columns], has_leading_axis=True)


def _checked(array: np.ndarray, tensor: Tensor) -> np.ndarray:
    shape = array_shape(tensor)
    if array.dtype.name != tensor.dtype:
        hint = ""
        if tensor.dtype is not DType.FLOAT32:
            hint = f" (scale {tensor.scale:.7g}, zero point {tensor.zero_point})"
        raise InputError(
            f"input {tensor.name!r} is {array.dtype}; the model takes {tensor.dtype}{hint}"
        )
    if not array.size or shape not in (array.shape, array.shape[1:]):
        raise InputError(
            f"input {tensor.name!r} has shape {array.shape}; the model takes {shape}, "
            "after an optional leading axis of 1 or more"
        )
    return array.astype(tensor.dtype.value, copy=False)  # in this machine's byte order


def load_arrays(path: Path) -> Arrays:
    """The array of an `.npy` file, or those of an `.npz` file by name."""
    try:
        with path.open("rb") as file:
            loaded = np.load(file)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a whole .npy or .npz file of numbers") from error
