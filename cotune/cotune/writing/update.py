"""Changes a folder's files so that its path always shows all the old ones or all the new.

The new files are first written to a scratch folder. A stand-in, made of links to them and to the
user's own files, then takes the folder's place while the folder itself is changed. So the folder
keeps its identity, for a shell that is in it. Where there can be no stand-in, a journal of both
versions' hashes lets the next run finish what a killed one began.
"""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from cotune.writing.exchange import exchange
from cotune.writing.files import flush_to_disk, signals_held, write_files
from cotune_hw.cache import digest


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Update:
    """Of one folder, which need not exist."""

    def __init__(self, folder: Path) -> None:
        self._folder = Path(os.path.realpath(folder))
        home = self._folder.parent if _has_room_beside(self._folder) else self._folder
        self.scratch = home / f".cotune-{digest(self._folder.name)}.partial"
        self._new, self._stand_in = self.scratch / "new", self.scratch / "stand-in"
        self._journal = self.scratch / "journal.json"

    def unfinished(self) -> dict[str, list[str]]:
        """The hashes that each file may have, if an earlier update was cut short."""
        return json.loads(self._journal.read_bytes()) if self._journal.exists() else {}

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder for the new files. Only one process has it at a time."""
        created = [it for it in self.scratch.parents if not it.exists()]
        self.scratch.parent.mkdir(parents=True, exist_ok=True)
        with _locked(self.scratch.parent):
            try:
                self._clear()
                self._new.mkdir(parents=True)
                yield self._new
            finally:
                with signals_held(), contextlib.suppress(OSError):
                    self._clear()
                    for folder in (self.scratch, *created):
                        folder.rmdir()

    def commit(self, old: Collection[str]) -> None:
        """Puts what was staged in place of the files `old`."""
        new = [it.relative_to(self._new).as_posix() for it in _files(self._new)]
        for name in new:
            flush_to_disk(self._new / name)
        if not self._folder.exists():
            self._new.rename(self._folder)
        else:
            hashes: dict[str, list[str]] = {}
            for folder, names in ((self._folder, old), (self._new, new)):
                for name in names:
                    hashes.setdefault(name, []).append(file_hash(folder / name))
            write_files({self._journal: json.dumps(hashes).encode()})
            is_covered = self._make_stand_in(old)
            with signals_held():
                is_covered = is_covered and exchange(self._stand_in, self._folder)
                self._change(self._stand_in if is_covered else self._folder, old, new)
                if is_covered:
                    exchange(self._stand_in, self._folder)
                self._clear()
        self._journal.unlink(missing_ok=True)

    def _make_stand_in(self, old: Collection[str]) -> bool:
        if self.scratch.parent == self._folder:
            return False
        try:
            shutil.copytree(self._folder, self._stand_in, symlinks=True, copy_function=os.link)
            for name in old:
                _remove(self._stand_in, name)
            shutil.copytree(self._new, self._stand_in, copy_function=os.link, dirs_exist_ok=True)
        except OSError:
            return False
        return True

    def _change(self, folder: Path, old: Collection[str], new: Collection[str]) -> None:
        for name in set(old) - set(new):
            _remove(folder, name)
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._new / name).replace(folder / name)

    def _clear(self) -> None:
        """Removes all but the journal. What a user saved at the very moment is set aside."""
        known = self.unfinished()
        for path in _files(self._stand_in):
            hashes = known.get(path.relative_to(self._stand_in).as_posix(), ())
            if path.is_symlink() or path.stat().st_nlink > 1 or file_hash(path) in hashes:
                path.unlink()
        if _files(self._stand_in):
            self._stand_in.rename(f"{self._folder}.recovered-{uuid.uuid4().hex[:8]}")
        for path in set(self.scratch.glob("*")) - {self._journal}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _has_room_beside(folder: Path) -> bool:
    if not folder.exists():
        return True
    absent = uuid.uuid4().hex
    try:
        (folder.parent / absent).rename(folder / absent)
    except OSError as error:
        if error.errno != errno.ENOENT:  # such as EXDEV, if the folder is a mount point
            return False
    return os.access(folder.parent, os.R_OK | os.W_OK)


def _files(folder: Path) -> list[Path]:
    return [it for it in folder.rglob("*") if it.is_symlink() or not it.is_dir()]


def _remove(folder: Path, name: str) -> None:
    """With the folders that it leaves empty."""
    (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # NFS locks no folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
