"""Digests of values and of the installation, for cache keys."""

import dataclasses
import functools
import hashlib
import importlib.metadata
from collections.abc import Iterator, Mapping

import numpy as np

from cotune_hw.cache import source_digest

_PACKAGES = ("cotune", "cotune_bitstreams", "cotune_hw", "cotune_sims", "cotune_sw")
_TOOLS = ("amaranth", "ziglang")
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


@functools.cache
def tool_versions() -> list[str]:
    """Of the installed packages that decide a cycle count."""
    return list(map(importlib.metadata.version, _TOOLS))


@functools.cache
def installation_digest() -> str:
    """Equal for two installations that give the same figures."""
    return fingerprint(list(map(source_digest, _PACKAGES)), tool_versions())[:16]
