"""The output folder. It changes only once a build is complete, and loses nothing of the user's."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from cotune.errors import InputError
from cotune_host.errors import BuildError
from cotune_host.manifest import MANIFEST_NAME, BuildFolder, Manifest, read_manifest, write_manifest


class Destination:
    """A new or empty folder, or an earlier build whose own files are as cotune left them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._replaceable = self._earlier_files()
            nearest = next(it for it in (path, *path.absolute().parents) if os.path.lexists(it))
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error

    def earlier(self) -> BuildFolder | None:
        """The build that is there now, if it is whole."""
        with contextlib.suppress(BuildError):
            return BuildFolder(self.path)
        return None

    def adopt(self, names: Iterable[str]) -> None:
        """Allows replacing files whose contents the new build keeps."""
        self._replaceable |= set(names)

    def check_free(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self._replaceable):
            if os.path.lexists(self.path / name):
                raise InputError(
                    f"{self.path / name} is in the way, and cotune did not write it; "
                    "move it, or choose another --out"
                )

    def publish(self, files: Mapping[str, bytes], manifest: Manifest) -> Manifest:
        """Writes everything beside its place first, so that a full disk changes nothing."""
        self.check_free(files)
        created = [it for it in (self.path, *self.path.parents) if not it.exists()]
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
                staged = Path(scratch)
                for name, data in files.items():
                    (staged / name).write_bytes(data)
                manifest = write_manifest(staged, manifest, files)
                for name in self._replaceable - {*files, MANIFEST_NAME}:
                    (self.path / name).unlink(missing_ok=True)
                for name in (*files, MANIFEST_NAME):
                    (staged / name).replace(self.path / name)
        except BaseException:
            with contextlib.suppress(OSError):
                for folder in created:
                    folder.rmdir()
            raise
        return manifest

    def _earlier_files(self) -> set[str]:
        if not self.path.exists() or not any(self.path.iterdir()):
            return set()
        try:
            hashes = read_manifest(self.path).files
        except BuildError as error:
            raise InputError(
                f"{self.path} is neither empty nor an earlier build; choose another --out"
            ) from error
        for name, expected in hashes.items():
            file = self.path / name
            if file.exists() and hashlib.sha256(file.read_bytes()).hexdigest() != expected:
                raise InputError(
                    f"{file} has changed since it was built; delete it, or choose another --out"
                )
        return {MANIFEST_NAME, *hashes}
