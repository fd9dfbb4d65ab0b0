"""An output folder. It changes only once it is complete, and loses nothing of the user's."""

import abc
import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from cotune.errors import CotuneError, InputError
from cotune.writing.files import naming, nearest_existing
from cotune.writing.update import Update, file_hash


class OutputFolder(abc.ABC):
    """A new or empty folder, or an earlier one of its kind whose files are as cotune left them."""

    kind: str
    index_name: str  # the file that lists the others

    def __init__(self, path: Path) -> None:
        self.path = path
        with naming(path, InputError):
            self._update = Update(path)
            self.check_free(())
            tempfile.TemporaryFile(dir=nearest_existing(path)).close()

    @abc.abstractmethod
    def read_hashes(self) -> Mapping[str, str] | None:
        """Each file's SHA-256 as the index has it, or None if there is no such index."""

    def loose_names(self) -> set[str]:
        """The files that may be replaced whatever they hold."""
        return {self.index_name}

    def check_free(self, names: Iterable[str]) -> set[str]:
        """Returns the files that cotune may replace. Raises `InputError` if `names` need more."""
        own = self._own_files()
        for name in sorted({*names, *own}):
            folders = [self.path / it for it in PurePosixPath(name).parents[:-1]]
            blocking = [it for it in folders if it.is_symlink() or not it.is_dir()]
            for path in blocking if name in own else (self.path / name, *blocking):
                if os.path.lexists(path):
                    raise InputError(
                        f"{path} is in the way, and cotune did not write it; "
                        "move it, or choose another --out"
                    )
        return own

    def write(self, files: Mapping[str, bytes]) -> None:
        """`files` include the index."""
        with self.staged(files):
            pass

    @contextlib.contextmanager
    def staged(self, files: Mapping[str, bytes]) -> Iterator[Path]:
        """A scratch folder with `files`, which become this folder's if the block ends well."""
        with naming(self.path, CotuneError), self._update.staging() as staged:
            for name, data in files.items():
                with naming(self.path / name, CotuneError):
                    (staged / name).parent.mkdir(parents=True, exist_ok=True)
                    (staged / name).write_bytes(data)
            yield staged
            # Asked again, since the user may have been at work in the folder meanwhile.
            self._update.commit(self.check_free(files))

    def _own_files(self) -> set[str]:
        if not self.path.exists():
            return set()
        listed, known = self.read_hashes(), self._update.unfinished()
        is_empty = all(it.name == self._update.scratch.name for it in self.path.iterdir())
        if listed is None and not (known or is_empty):
            raise InputError(
                f"{self.path} is neither empty nor an earlier {self.kind}; choose another --out"
            )
        for name, expected in (listed or {}).items():
            known.setdefault(name, []).append(expected)
        loose = self.loose_names()
        own = {name for name in (*known, *loose) if (self.path / name).is_file()}
        for name in sorted(own - loose):
            if file_hash(self.path / name) not in known[name]:
                raise InputError(
                    f"{self.path / name} has changed since it was built; "
                    "move or delete it, or choose another --out"
                )
        return own
