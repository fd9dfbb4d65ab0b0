"""`cotune.cache`: what the cache holds, its export, and its pruning."""

import json
import math
import shutil
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cotune.errors import InputError
from cotune.failures import public_errors
from cotune.options import File
from cotune.reporting.files import as_csv
from cotune.results import Result
from cotune.store import tables as store
from cotune.writing.files import check_outputs, write_files
from cotune.writing.inputs import input_files
from cotune_hw.cache import cache_dir, finished_entries

# Only these are pruned, in case COTUNE_CACHE names a folder that holds other things too.
_BUILD_FOLDERS = ("verilog", "models", "synthesis", "bitstreams")
_COLUMNS = ("kind", "subject", "cycles", "created", "current", "key", "value")
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class StoredResults:
    kind: str
    entries: int
    outdated: int  # of them, those that another version of cotune wrote


@dataclass(frozen=True)
class StoredBuilds:
    kind: str
    entries: int
    size_bytes: int


@dataclass(frozen=True)
class CacheReport(Result):
    """The cache, after any pruning."""

    folder: str
    size_bytes: int
    results: tuple[StoredResults, ...]
    builds: tuple[StoredBuilds, ...]
    exported: int | None
    freed_bytes: int | None


def cache(
    *,
    export: File | None = None,
    prune: bool = False,
    older_than: float | None = None,
) -> CacheReport:
    """The options are those of `cotune cache`. An export comes before the pruning."""
    if older_than is not None and not (prune and 0 <= older_than < math.inf):
        raise InputError(f"--older-than is {older_than}; it takes days from 0, and needs --prune")
    with public_errors():
        exported = None if export is None else _export(Path(export))
        size_before = _size_bytes()
        if prune:
            _prune(0 if older_than is None else time.time() - older_than * _SECONDS_PER_DAY)
        entries = store.entries()
        kinds = Counter(entry.kind for entry in entries)
        outdated = Counter(entry.kind for entry in entries if not entry.is_current)
        return CacheReport(
            folder=str(cache_dir()),
            size_bytes=(size := _size_bytes()),
            results=tuple(StoredResults(kind, n, outdated[kind]) for kind, n in kinds.items()),
            builds=tuple(_builds()),
            exported=exported,
            freed_bytes=max(size_before - size, 0) if prune else None,
        )


def _builds() -> list[StoredBuilds]:
    found = {kind: finished_entries(cache_dir() / kind) for kind in _BUILD_FOLDERS}
    return [
        StoredBuilds(
            kind, len(folders), sum(f.stat().st_size for it in folders for f in it.rglob("*"))
        )
        for kind, folders in found.items()
        if folders
    ]


def _size_bytes() -> int:
    path = store.store_path()
    return sum(it.size_bytes for it in _builds()) + (path.stat().st_size if path.exists() else 0)


def _prune(created_before: float) -> None:
    for kind in _BUILD_FOLDERS:
        for folder in finished_entries(cache_dir() / kind):
            if folder.stat().st_mtime < created_before:
                shutil.rmtree(folder)
    store.prune(created_before)


def _export(path: Path) -> int:
    check_outputs([path], input_files())
    if path.is_file() and not _is_table(path):
        raise InputError(f"{path} exists, and is neither a CSV file nor an earlier export")
    rows = [dict(zip(_COLUMNS, _cells(entry), strict=True)) for entry in store.entries()]
    write_files({path: as_csv(rows, _COLUMNS).encode()})
    return len(rows)


def _is_table(path: Path) -> bool:
    """This command is told of no model, so it spares every file that might be one."""
    header = as_csv([], _COLUMNS).encode()
    with path.open("rb") as file:
        is_export = file.read(len(header)) in (header, b"")
    return is_export or (path.resolve().suffix.lower() == ".csv" and path.stat().st_nlink == 1)


def _cells(entry: store.Entry) -> tuple:
    created = datetime.fromtimestamp(entry.created, UTC).isoformat(timespec="seconds")
    cycles = _cycles(json.loads(entry.value))
    text = entry.value.decode()
    return entry.kind, entry.subject, cycles, created, entry.is_current, entry.key, text


def _cycles(value: Any) -> int | None:
    """The main figure of a result that has one. A stopped trial has only a bound."""
    match value:
        case {"stopped": True}:
            return None
        case (
            {"cycles": cycles}
            | {"cold": {"cycles": cycles}}
            | {"ranking": [{"cycles": cycles}, *_]}
        ):
            return round(cycles)
        case {"steps": steps}:
            return sum(step["cycles"] for step in steps)
    return None
