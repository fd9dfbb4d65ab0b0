import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

from cotune.errors import CotuneError
from cotune.executor import Executor
from cotune.fingerprint import fingerprint, source_digest
from cotune.store import Table, store_path

WRITER = """
import itertools, sys, time
from cotune.store import Table
table = Table("numbers", list[int])
for index in itertools.count():
    table.put(f"{sys.argv[1]} {index}", [index] * 2000)
    print(index, flush=True)
    time.sleep(0.002)
"""


@dataclass(frozen=True)
class Figure:
    cycles: int


FIGURES = Table("figures", Figure)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COTUNE_CACHE", str(tmp_path / "cache"))


def test_fingerprints_tell_apart_what_differs():
    big = np.zeros(10_000, np.int8)
    changed = big.copy()
    changed[5000] = 1
    values = [big, changed, big.view(np.uint8), big.reshape(2, -1), 1, "1", b"1", (1,), ((1,),)]
    values += [("ab", "c"), ("a", "bc"), Figure(1), Figure(2), None]
    assert len(set(map(fingerprint, values))) == len(values)
    assert fingerprint({"a": 1, "b": big}) == fingerprint({"b": big.copy(), "a": 1})


def test_editing_any_file_of_a_source_package_changes_the_key(tmp_path, monkeypatch):
    package = tmp_path / "generator_package"
    package.mkdir()
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    table, keys = Table("figures", Figure, [package.name]), set()
    for text in ("one", "two", "one"):
        (package / "template.c").write_text(text)
        source_digest.cache_clear()
        keys.add(table.key("the same"))
    assert len(keys) == 2


def test_map_computes_each_missing_key_once_and_keeps_what_finished_before_a_failure():
    calls = []

    def compute(item):
        calls.append(item)
        return Figure(12 // item)

    with pytest.raises(ZeroDivisionError):
        FIGURES.map(compute, [1, 2, 0], ["1", "2", "0"], Executor(1))
    figures = FIGURES.map(compute, [3, 1, 3, 2], ["3", "1", "3", "2"], Executor(1))
    assert figures == [Figure(4), Figure(12), Figure(4), Figure(6)]
    assert calls == [1, 2, 0, 3]


def test_a_damaged_entry_or_file_is_computed_again():
    FIGURES.put("key", Figure(100))
    with closing(sqlite3.connect(store_path())) as connection, connection:
        connection.execute("UPDATE results SET value = ?", (b'{"cycles":900}',))
    assert FIGURES.cached("key", lambda: Figure(101)) == Figure(101)
    store_path().write_bytes(b"not a database" * 100)
    assert FIGURES.cached("key", lambda: Figure(102)) == Figure(102)
    assert FIGURES.get("key") == Figure(102)


def test_an_unusable_cache_folder_gets_a_message(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(CotuneError, match="COTUNE_CACHE"):
        FIGURES.get("key")


def test_concurrent_writers_that_are_killed_lose_nothing_finished():
    writers = {
        name: subprocess.Popen([sys.executable, "-c", WRITER, name], stdout=subprocess.PIPE)
        for name in "ab"
    }
    for writer in writers.values():
        for _ in range(20):
            writer.stdout.readline()
    for writer in writers.values():
        writer.kill()
        writer.communicate()
    table = Table("numbers", list[int])
    for name in writers:
        assert [table.get(f"{name} {it}") for it in range(20)] == [[it] * 2000 for it in range(20)]
