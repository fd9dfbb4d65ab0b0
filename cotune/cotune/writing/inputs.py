"""The files that a command reads, which none of its outputs may replace."""

import contextlib
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from cotune.store.tables import store_path
from cotune_host.errors import BuildError
from cotune_host.manifest import BITSTREAM_NAME, MANIFEST_NAME, read_manifest
from cotune_host.vivado_reports import TIMING_NAME


def input_files(*given: object) -> list[Path]:
    """The store, and the files that `given` name: paths, build folders, or lists of them.

    Anything else, such as None or an array, names no file.
    """
    store = store_path()
    return [store, store.with_name(f"{store.name}-journal"), *_files(given)]


def _files(given: object) -> Iterator[Path]:
    if isinstance(given, list | tuple):
        for item in given:
            yield from _files(item)
    elif isinstance(given, str | PathLike) and (path := Path(given)).exists():
        yield path
        with contextlib.suppress(BuildError):
            names = (*read_manifest(path).files, MANIFEST_NAME, BITSTREAM_NAME, TIMING_NAME)
            yield from (path / name for name in names)
