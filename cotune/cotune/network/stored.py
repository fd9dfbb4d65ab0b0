"""Arrays in `.npy` and `.npz` files, read a row at a time so that a file of any size fits."""

import contextlib
import math
import tokenize
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cotune.errors import InputError

_MALFORMED = (
    *(ValueError, EOFError, MemoryError, NotImplementedError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


class StoredArray:
    """It keeps its file open for as long as it lives."""

    def __init__(self, path: Path, file: IO[bytes], size_bytes: int) -> None:
        weakref.finalize(self, file.close)
        self._path, self._file = path, file
        is_short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        self.shape, is_fortran, self.dtype = read_header(file)
        self._start = file.tell()
        if self._start + math.prod(self.shape) * self.dtype.itemsize > size_bytes:
            raise EOFError
        self._whole = self.read() if is_fortran else None  # its rows lie scattered

    def read(self) -> np.ndarray:
        with _reading(self._path):
            self._file.seek(0)
            return npy.read_array(self._file)

    def __getitem__(self, row: int) -> np.ndarray:
        if self._whole is not None:
            return self._whole[row, ...]
        size_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        with _reading(self._path):
            self._file.seek(self._start + row * size_bytes)
            content = bytearray(self._file.read(size_bytes))
            return np.frombuffer(content, self.dtype).reshape(self.shape[1:])


def open_arrays(path: Path) -> StoredArray | dict[str, StoredArray]:
    """The array of an `.npy` file, or those of an `.npz` file by name."""
    with _reading(path):
        with path.open("rb") as file:
            is_plain = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
        if is_plain:
            array = StoredArray(path, path.open("rb"), path.stat().st_size)
            if array.dtype.hasobject:
                raise ValueError
            return array
        with zipfile.ZipFile(path) as archive:  # its file stays open until its members close
            return {
                it.filename.removesuffix(".npy"): StoredArray(path, archive.open(it), it.file_size)
                for it in archive.infolist()
            }


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except _MALFORMED as error:
        raise InputError(f"{path}: not a whole .npy or .npz file of numbers") from error
