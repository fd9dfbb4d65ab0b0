"""The results store: figures in SQLite, under keys that cover whatever can change them.

Each result is written in a transaction of its own, so concurrent runs and a killed process
leave only whole entries. An entry that fails its checksum is measured again.
"""

import contextlib
import functools
import logging
import sqlite3
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import pydantic

from cotune.errors import CotuneError
from cotune.fingerprint import installation_digest, tool_versions
from cotune.workers.executor import Executor
from cotune_hw.cache import cache_dir, source_digest
from cotune_sims.tools import verilator
from cotune_sw.fingerprint import fingerprint

FORMAT = 1
_GENERATOR_PACKAGES = ("cotune_hw", "cotune_sw", "cotune_sims")
_LOCK_TIMEOUT_SECONDS = 120
_SCHEMA = """CREATE TABLE IF NOT EXISTS results (
    kind TEXT, key TEXT, subject TEXT NOT NULL, installation TEXT NOT NULL, created REAL NOT NULL,
    value BLOB NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (kind, key)
)"""

Item = TypeVar("Item")
Value = TypeVar("Value")
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Key:
    digest: str
    subject: str = field(default="", compare=False)  # what was measured, for people


class Entry(NamedTuple):
    """A row of the store."""

    kind: str
    key: str
    subject: str
    installation: str  # the digest of the cotune that wrote it
    created: float  # seconds since 1970
    value: bytes  # JSON
    checksum: int

    @property
    def is_intact(self) -> bool:
        return isinstance(self.value, bytes) and _checksum(self.key, self.value) == self.checksum

    @property
    def is_current(self) -> bool:
        return self.installation == installation_digest()


class Table(Generic[Value]):
    """Results of one kind, kept as JSON.

    Keys always cover the generators' source and the tools' versions. `sources` names further
    modules or packages whose code decides these results.
    """

    def __init__(self, kind: str, value_type: type[Value], sources: Sequence[str] = ()) -> None:
        self._kind = kind
        self._value_type = value_type
        self._sources = (*_GENERATOR_PACKAGES, *sources)

    def key(self, *parts: object, subject: str = "") -> Key:
        """`parts` are anything that `fingerprint` takes."""
        sources = [source_digest(name) for name in self._sources]
        return Key(fingerprint(sources, tool_versions(), verilator().version, parts), subject)

    def get(self, key: Key) -> Value | None:
        found = entries("kind = ? AND key = ?", (self._kind, key.digest))
        return self._adapter.validate_json(found[0].value) if found else None

    def values(self) -> list[Value]:
        """All that this version of cotune wrote, in an order that does not depend on when."""
        found = entries("kind = ? AND installation = ?", (self._kind, installation_digest()))
        return [self._adapter.validate_json(entry.value) for entry in found]

    def put(self, key: Key, value: Value) -> None:
        text = self._adapter.dump_json(value)
        about = (self._kind, key.digest, key.subject, installation_digest(), time.time())
        row = Entry(*about, text, _checksum(key.digest, text))
        _execute("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def cached(
        self, key: Key, compute: Callable[[], Value], keep: Callable[[], bool] = lambda: True
    ) -> Value:
        """`keep` is asked after computing, and says whether the value is complete."""
        value = self.get(key)
        if value is None:
            value = compute()
            if keep():
                self.put(key, value)
            # As a later call will read it, down to whether a whole number is a float.
            return self._adapter.validate_json(self._adapter.dump_json(value))
        return value

    def map(
        self,
        function: Callable[[Item], Value],
        items: Sequence[Item],
        keys: Sequence[Key],
        executor: Executor,
        on_done: Callable[[int, int], None] = lambda done, total: None,
        keep: Callable[[], bool] = lambda: True,
    ) -> list[Value]:
        """`function` of each item. Only those not yet stored go to the executor, once per key."""
        known = {key: value for key in set(keys) if (value := self.get(key)) is not None}
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        missing_keys = list(missing)
        already_known = len(known)
        if missing:
            on_done(0, len(missing))
        for index, result in executor.as_completed(function, missing.values()):
            if keep():
                self.put(missing_keys[index], result)
            known[missing_keys[index]] = result
            on_done(len(known) - already_known, len(missing))
        return [known[key] for key in keys]

    @functools.cached_property
    def _adapter(self) -> pydantic.TypeAdapter[Value]:
        return pydantic.TypeAdapter(self._value_type)


def store_path() -> Path:
    return cache_dir() / f"store-v{FORMAT}.sqlite"


def entries(condition: str = "TRUE", parameters: tuple = ()) -> list[Entry]:
    """The intact rows that meet an SQL condition."""
    rows = _execute(f"SELECT * FROM results WHERE {condition} ORDER BY kind, key", parameters)
    return [entry for entry in map(Entry._make, rows) if entry.is_intact]


def prune(created_before: float) -> None:
    """Deletes what is that old or from another version of cotune, and gives the space back."""
    limits = (created_before, installation_digest())
    _execute("DELETE FROM results WHERE created < ? OR installation != ?", limits)
    _execute("VACUUM", ())


def _checksum(digest: str, value: bytes) -> int:
    return zlib.crc32(str(digest).encode() + value)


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
        # Damaged text then fails its row's checksum, not every query.
        connection.text_factory = lambda text: text.decode(errors="replace")
        # Short locks keep workers moving. What a power cut may then damage is measured again.
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute(_SCHEMA)
        return connection.execute(statement, parameters).fetchall()
