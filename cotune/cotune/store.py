"""The results store: figures in SQLite, under keys that cover whatever can change them.

Each result is written in a transaction of its own, so concurrent runs and a killed process
leave only whole entries. An entry that fails its checksum is measured again.
"""

import contextlib
import functools
import importlib.metadata
import logging
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import pydantic

from cotune.errors import CotuneError
from cotune.executor import Executor
from cotune.fingerprint import fingerprint, source_digest
from cotune_sims.paths import cache_dir
from cotune_sims.tools import verilator

FORMAT = 1
_GENERATOR_PACKAGES = ("cotune_hw", "cotune_sw", "cotune_sims")
_TOOLS = ("amaranth", "ziglang")
_LOCK_TIMEOUT_SECONDS = 120
_SCHEMA = """CREATE TABLE IF NOT EXISTS results (
    kind TEXT, key TEXT, value BLOB NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (kind, key)
)"""

Item = TypeVar("Item")
Value = TypeVar("Value")
_log = logging.getLogger(__name__)


class Table(Generic[Value]):
    """Results of one kind, kept as JSON.

    Keys always cover the generators' source and the tools' versions. `sources` names further
    modules or packages whose code decides these results.
    """

    def __init__(self, kind: str, value_type: type[Value], sources: Sequence[str] = ()) -> None:
        self._kind = kind
        self._value_type = value_type
        self._sources = (*_GENERATOR_PACKAGES, *sources)

    def key(self, *parts: object) -> str:
        """`parts` are anything that `fingerprint` takes."""
        return fingerprint([source_digest(name) for name in self._sources], _tool_versions(), parts)

    def get(self, key: str) -> Value | None:
        query = "SELECT value, checksum FROM results WHERE kind = ? AND key = ?"
        for value, checksum in _execute(query, (self._kind, key)):
            if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                return self._adapter.validate_json(value)
        return None

    def put(self, key: str, value: Value) -> None:
        text = self._adapter.dump_json(value)
        row = (self._kind, key, text, zlib.crc32(text))
        _execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", row)

    def cached(self, key: str, compute: Callable[[], Value]) -> Value:
        value = self.get(key)
        if value is None:
            value = compute()
            self.put(key, value)
            # As a later call will read it, down to whether a whole number is a float.
            return self._adapter.validate_json(self._adapter.dump_json(value))
        return value

    def map(
        self,
        function: Callable[[Item], Value],
        items: Sequence[Item],
        keys: Sequence[str],
        executor: Executor,
        on_done: Callable[[int, int], None] = lambda done, total: None,
    ) -> list[Value]:
        """`function` of each item. Only those not yet stored go to the executor, once per key."""
        known = {key: value for key in set(keys) if (value := self.get(key)) is not None}
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        missing_keys = list(missing)
        already_known = len(known)
        if missing:
            on_done(0, len(missing))
        for index, result in executor.as_completed(function, missing.values()):
            self.put(missing_keys[index], result)
            known[missing_keys[index]] = result
            on_done(len(known) - already_known, len(missing))
        return [known[key] for key in keys]

    @functools.cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Value]:
        return pydantic.TypeAdapter(self._value_type)


def store_path() -> Path:
    return cache_dir() / f"results-v{FORMAT}.sqlite"


@functools.cache
def _tool_versions() -> list[str]:
    return [verilator().version, *map(importlib.metadata.version, _TOOLS)]


def _execute(statement: str, parameters: tuple) -> list[tuple]:
    try:
        try:
            return _execute_once(statement, parameters)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            _log.warning("%s is damaged; starting a new one", store_path())
            store_path().unlink(missing_ok=True)
            return _execute_once(statement, parameters)
    except (sqlite3.Error, OSError) as error:
        raise CotuneError(
            f"cannot use the results store: {error}. COTUNE_CACHE must name a writable folder "
            "with free space."
        ) from error


def _execute_once(statement: str, parameters: tuple) -> list[tuple]:
    path = store_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(path, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None)
    with contextlib.closing(connection):
        # Short locks keep workers moving. What a power cut may then damage is measured again.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute(_SCHEMA)
        return connection.execute(statement, parameters).fetchall()
