"""An output folder. It changes only once it is complete, and loses nothing of the user's."""

import abc
import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from cotune.errors import InputError
from cotune_host.errors import BuildError
from cotune_host.manifest import MANIFEST_NAME, BuildFolder, Manifest, read_manifest, write_manifest


class OutputFolder(abc.ABC):
    """A new or empty folder, or an earlier one of its kind whose files are as cotune left them."""

    kind: str
    index_name: str  # the file that lists the others

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._replaceable = self._earlier_files()
            nearest = next(it for it in (path, *path.absolute().parents) if os.path.lexists(it))
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error

    @abc.abstractmethod
    def read_hashes(self) -> Mapping[str, str] | None:
        """Each file's SHA-256 as the index has it, or None if there is no such index."""

    def adopt(self, names: Iterable[str]) -> None:
        """Allows replacing files whose contents the new folder keeps."""
        self._replaceable |= set(names)

    def check_free(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._replaceable):
            folders = [self.path / it for it in PurePosixPath(name).parents[:-1]]
            for path in (self.path / name, *(it for it in folders if not it.is_dir())):
                if os.path.lexists(path):
                    raise InputError(
                        f"{path} is in the way, and cotune did not write it; "
                        "move it, or choose another --out"
                    )

    def write(self, files: Mapping[str, bytes]) -> None:
        """`files` include the index."""
        with self._staged(files):
            pass

    @contextlib.contextmanager
    def _staged(self, files: Mapping[str, bytes]) -> Iterator[Path]:
        """Writes everything beside its place first, so that a full disk changes nothing."""
        self.check_free(files)
        names = [*(it for it in files if it != self.index_name), self.index_name]
        created = [it for it in (self.path, *self.path.parents) if not it.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
                staged = Path(scratch)
                for name, data in files.items():
                    (staged / name).parent.mkdir(parents=True, exist_ok=True)
                    (staged / name).write_bytes(data)
                yield staged
                for name in self._replaceable - set(names):
                    self._remove(name)
                for name in names:
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    (staged / name).replace(self.path / name)
        except BaseException:
            with contextlib.suppress(OSError):
                for folder in created:
                    folder.rmdir()
            raise

    def _remove(self, name: str) -> None:
        """With the folders that it leaves empty."""
        (self.path / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for folder in PurePosixPath(name).parents[:-1]:
                (self.path / folder).rmdir()

    def _earlier_files(self) -> set[str]:
        if not self.path.exists() or not any(self.path.iterdir()):
            return set()
        if (hashes := self.read_hashes()) is None:
            raise InputError(
                f"{self.path} is neither empty nor an earlier {self.kind}; choose another --out"
            )
        for name, expected in hashes.items():
            file = self.path / name
            if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() != expected:
                raise InputError(
                    f"{file} has changed since it was built; delete it, or choose another --out"
                )
        return {self.index_name, *hashes}


class Destination(OutputFolder):
    """The folder of a build."""

    kind, index_name = "build", MANIFEST_NAME

    def read_hashes(self) -> Mapping[str, str] | None:
        with contextlib.suppress(BuildError):
            return read_manifest(self.path).files
        return None

    def earlier(self) -> BuildFolder | None:
        """The build that is there now, if it is whole."""
        with contextlib.suppress(BuildError):
            return BuildFolder(self.path)
        return None

    def publish(self, files: Mapping[str, bytes], manifest: Manifest) -> Manifest:
        with self._staged(files) as staged:
            return write_manifest(staged, manifest, files)
