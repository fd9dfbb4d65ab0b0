import csv
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest

import cotune
from cotune.errors import CotuneError
from cotune.store.tables import Key, Table, store_path
from cotune.workers.executor import Executor
from cotune_hw.cache import cache_dir, cached_folder, source_digest
from cotune_sw.fingerprint import fingerprint
from tests.conftest import ROOT
from tests.cotune.command_line import invoke, invoke_json

WRITER = """
import itertools, sys, time
from cotune.store.tables import Key, Table
table = Table("numbers", list[int])
for index in itertools.count():
    table.put(Key(f"{sys.argv[1]} {index}"), [index] * 2000)
    print(index, flush=True)
    time.sleep(0.002)
"""


@dataclass(frozen=True)
class Figure:
    cycles: int


FIGURES = Table("figures", Figure)
KEY = Key("key", "a figure")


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
        FIGURES.map(compute, [1, 2, 0], list(map(Key, "120")), Executor(1))
    figures = FIGURES.map(compute, [3, 1, 3, 2], list(map(Key, "3132")), Executor(1))
    assert figures == [Figure(4), Figure(12), Figure(4), Figure(6)]
    assert calls == [1, 2, 0, 3]


def test_a_damaged_entry_or_file_is_computed_again():
    FIGURES.put(KEY, Figure(100))
    with closing(sqlite3.connect(store_path())) as connection, connection:
        connection.execute("UPDATE results SET value = ?", (b'{"cycles":900}',))
    assert FIGURES.cached(KEY, lambda: Figure(101)) == Figure(101)
    store_path().write_bytes(b"not a database" * 100)
    assert FIGURES.cached(KEY, lambda: Figure(102)) == Figure(102)
    assert FIGURES.get(KEY) == Figure(102)


def test_an_unusable_cache_folder_gets_a_message(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(CotuneError, match="COTUNE_CACHE"):
        FIGURES.get(KEY)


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
        assert [table.get(Key(f"{name} {it}")) for it in range(20)] == [
            [it] * 2000 for it in range(20)
        ]


def test_a_full_disk_gets_a_message_and_loses_nothing():
    FIGURES.put(KEY, Figure(100))

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    command = [sys.executable, "-c", WRITER, "a"]
    writer = subprocess.run(command, preexec_fn=fill_the_disk, capture_output=True, text=True)
    assert "COTUNE_CACHE must name a writable folder with free space" in writer.stderr
    assert FIGURES.get(KEY) == Figure(100)
    last = int(writer.stdout.split()[-1])
    assert Table("numbers", list[int]).get(Key(f"a {last}")) == [last] * 2000


def test_the_cache_command_shows_exports_and_prunes(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("cotune.store.tables.installation_digest", lambda: "an earlier version")
        FIGURES.put(Key("old", "=SUM(A1)"), Figure(7))
    FIGURES.put(KEY, Figure(100))
    model = cached_folder(cache_dir() / "models" / "m", lambda it: (it / "a").write_bytes(b"1" * 9))
    (foreign := cache_dir() / "models" / "the user's own").mkdir()

    shown = invoke_json("cache", "--export", tmp_path / "all.csv")
    assert shown["results"] == [{"kind": "figures", "entries": 2, "outdated": 1}]
    assert [(it["kind"], it["entries"]) for it in shown["builds"]] == [("models", 1)]
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    cells = [(row["subject"], row["cycles"], row["current"]) for row in rows]
    assert cells == [("a figure", "100", "True"), ("'=SUM(A1)", "7", "False")]
    assert "figures" in invoke("cache").output

    pruned = cotune.cache(prune=True, older_than=1)
    assert (pruned.results[0].entries, pruned.results[0].outdated, model.exists()) == (1, 0, True)
    emptied = cotune.cache(prune=True, older_than=0)
    assert (emptied.results, emptied.builds, foreign.exists()) == ((), (), True)
    assert invoke("cache", "--older-than", 3).status == 2
    assert invoke("cache", "--export", tmp_path / "missing" / "all.csv").status == 2


def test_a_store_of_format_1_opens_whole_and_takes_new_results(tmp_path):
    """The file is what 2f5dc42 left after exploring one dense layer."""
    store_path().parent.mkdir()
    store_path().write_bytes((ROOT / "tests/cotune/store/format_1.sqlite").read_bytes())
    FIGURES.put(KEY, Figure(5))
    assert cotune.cache(export=tmp_path / "all.csv").exported == 8
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    runs = sorted(int(row["cycles"]) for row in rows if row["kind"] == "run")
    assert (runs, FIGURES.get(KEY)) == ([520, 711], Figure(5))
