"""A folder is the old one or the new one, whenever its writer is stopped."""

import hashlib
import itertools
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from cotune.writing import update
from cotune.writing.folders import OutputFolder


class Folder(OutputFolder):
    kind, index_name = "test", "index.json"

    def read_hashes(self):
        index = self.path / self.index_name
        return json.loads(index.read_text()) if index.exists() else None


def indexed(files):
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    return files | {"index.json": json.dumps(hashes).encode()}


OLD = indexed({"a": b"old", "sub/b": b"old", "gone/c": b"old"})
NEW = indexed({"a": b"new", "sub/b": b"new", "added/d": b"new"})
MINE = {"sub/notes": b"mine"}
CHANGES = ("os.rename", "os.remove", "os.link", "os.mkdir", "os.rmdir", "ctypes.dlsym")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write_until(folder, number, steps):
    """In a child that gets the signal before that many changes. Returns whether it did."""
    if not (child := os.fork()):
        try:
            countdown = itertools.count(steps, -1)

            def stop(event, _):
                if event in CHANGES and not next(countdown):
                    os.kill(os.getpid(), number)

            sys.addaudithook(stop)
            Folder(folder).write(NEW)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] != 0


@pytest.mark.parametrize(
    ("number", "start", "hindrance"),
    [
        (signal.SIGKILL, OLD | MINE, None),
        (signal.SIGKILL, {}, None),
        (signal.SIGKILL, None, None),
        pytest.param(signal.SIGINT, OLD | MINE, None, marks=pytest.mark.slow),
        pytest.param(signal.SIGHUP, OLD | MINE, "exchange", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, OLD | MINE, "exchange", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, {}, "_has_room_beside", marks=pytest.mark.slow),
    ],
)
def test_a_signal_at_any_step(tmp_path, monkeypatch, number, start, hindrance):
    if hindrance:  # as on NFS, or at a mount point
        monkeypatch.setattr(update, hindrance, lambda *_: False)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    folder, finished = tmp_path / "out", NEW | (MINE if start else {})
    for steps in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        if start is not None:
            folder.mkdir()
        for name, data in (start or {}).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        was_stopped = write_until(folder, number, steps)
        if not (hindrance and number == signal.SIGKILL):
            assert contents(folder) in (start or {}, finished), steps
        Folder(folder).write(NEW)
        assert (contents(folder), [*tmp_path.iterdir()]) == (finished, [folder]), steps
        if not was_stopped:
            break
    assert steps > 8


def test_a_shell_in_the_folder_sees_the_new_files(tmp_path, monkeypatch):
    Folder(tmp_path / "out").write(OLD)
    monkeypatch.chdir(tmp_path / "out")
    Folder(Path()).write(NEW)
    assert contents(Path()) == contents(tmp_path / "out") == NEW


def test_a_file_saved_in_the_very_moment_is_set_aside(tmp_path, monkeypatch):
    Folder(tmp_path / "out").write(OLD)
    change = update.Update._change

    def save_meanwhile(*arguments):
        (tmp_path / "out" / "notes").write_text("mine")
        change(*arguments)

    monkeypatch.setattr(update.Update, "_change", save_meanwhile)
    Folder(tmp_path / "out").write(NEW)
    assert [it.read_text() for it in tmp_path.glob("out.recovered-*/notes")] == ["mine"]
