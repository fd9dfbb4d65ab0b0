"""A network's outputs, in the format that their file's suffix names."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from cotune.errors import InputError
from cotune.problems import not_one_of
from cotune.writing.files import write_files

_SUFFIXES = (".npy", ".npz", ".csv")


def check_format(path: Path, count: int) -> None:
    """Raises `InputError` unless the file can hold `count` outputs. With no suffix it is .npy."""
    suffix = path.suffix.lower()
    if suffix and suffix not in _SUFFIXES:
        raise InputError(f"{path}: {not_one_of('output suffix', path.suffix, _SUFFIXES)}")
    if count > 1 and suffix != ".npz":
        raise InputError(f"{path}: the network has {count} outputs, so this must be an .npz")


def save_arrays(path: Path, arrays: Mapping[str, np.ndarray], inferences: int) -> None:
    """A CSV file has a line for each inference."""
    first, suffix = next(iter(arrays.values())), path.suffix.lower()
    if suffix == ".csv":
        text = io.BytesIO()
        np.savetxt(text, first.reshape(inferences, -1), fmt="%s", delimiter=",")
        write_files({path: text.getvalue()})
    else:
        write_files({path: numpy_file(arrays if suffix == ".npz" else first)})


def numpy_file(arrays: np.ndarray | Mapping[str, np.ndarray]) -> bytes:
    """An `.npy` file of one array, or an `.npz` file of arrays by name."""
    content = io.BytesIO()
    if isinstance(arrays, Mapping):
        # `np.savez` takes names as keywords, so it cannot store an output named "file".
        with zipfile.ZipFile(content, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array)
    else:
        np.save(content, arrays)
    return content.getvalue()
