"""Digests of values, for identities and cache keys."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping

import numpy as np

from cotune_hw.cache import source_digest

_LARGEST_COPY_BYTES = 1 << 22


def fingerprint(*values: object) -> str:
    """A digest of nested dataclasses, containers, arrays and plain values, alike in every process.

    It covers the source of each dataclass's module, so that editing a generator that lives
    outside cotune changes the fingerprint of its designs.
    """
    digest = hashlib.sha256()
    for part in _parts(values):
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()


def _parts(value: object) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield f"array {value.dtype} {value.shape}".encode()
        if not any(value.strides):  # one value, broadcast
            value = value.flat[:1]
        pieces = value.nbytes // _LARGEST_COPY_BYTES + 1
        yield from (it.tobytes() for it in np.array_split(np.atleast_1d(value), pieces))
    elif isinstance(value, bytes):
        yield b"bytes"
        yield value
    elif dataclasses.is_dataclass(value):
        definition: type = type(value)
        yield f"{definition.__qualname__} {source_digest(definition)}".encode()
        for field in dataclasses.fields(value):
            yield from _parts(getattr(value, field.name))
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items()))
    elif isinstance(value, tuple | list):
        yield f"sequence {len(value)}".encode()
        for item in value:
            yield from _parts(item)
    else:
        yield repr(value).encode()
