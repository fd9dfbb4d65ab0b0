"""Output files. Call `check_outputs` before the long work, and `write_files` after it."""

import contextlib
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from cotune.errors import CotuneError, InputError
from cotune.options import File

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def check_outputs(
    outputs: Iterable[File | None], inputs: Iterable[File], *, makes_folders: bool = False
) -> None:
    """Raises `InputError` if one is an input, is another output, or cannot be written.

    It changes nothing. With `makes_folders`, an output's folder need not exist yet.
    """
    taken = {_identity(Path(it)): f"{it}, which is an input" for it in inputs}
    for path in (Path(it) for it in outputs if it is not None):
        with naming(path, InputError):
            if _is_stream(path):
                continue
            if other := taken.get(_identity(path)):
                raise InputError(f"{path}: writing it would replace {other}; choose another name")
            taken[_identity(path)] = f"{path}, which is an output too"
            target = Path(os.path.realpath(path))
            if os.path.lexists(target):
                os.close(os.open(target, os.O_WRONLY))
            folder = nearest_existing(target.parent) if makes_folders else target.parent
            tempfile.TemporaryFile(dir=folder).close()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replaces none until all are written. Raises `CotuneError` with the name of one that fails."""
    with contextlib.ExitStack() as written:
        for path, data in contents.items():
            scratch = written.enter_context(replacing(path))
            with naming(path, CotuneError):
                scratch.write_bytes(data)
        with signals_held():
            written.close()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """For a file that other code writes: a name that becomes `path` if the block ends well.

    A link is written through. A device or a pipe cannot be replaced, and is written directly.
    """
    is_stream, target = _is_stream(path), Path(os.path.realpath(path))
    scratch = path if is_stream else target.with_name(f".cotune-{uuid.uuid4().hex}.partial")
    try:
        with naming(path, CotuneError):
            if not is_stream:
                target.parent.mkdir(parents=True, exist_ok=True)
                scratch.touch()
                if target.exists():
                    shutil.copymode(target, scratch)
        with naming(path, CotuneError, only=scratch):
            yield scratch
        with naming(path, CotuneError):
            if not is_stream:
                flush_to_disk(scratch)
                scratch.replace(target)
    finally:
        if not is_stream and scratch.exists():
            scratch.unlink()


def flush_to_disk(path: Path) -> None:
    """Some file systems report a full disk only now."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def nearest_existing(path: Path) -> Path:
    return next(it for it in (path, *path.absolute().parents) if os.path.lexists(it))


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Puts off a request to stop until the block ends. Only the main thread gets any."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [it for it in STOP_SIGNALS if is_main and signal.getsignal(it) is not None]
    received: list[int] = []
    handlers = {it: signal.signal(it, lambda number, _: received.append(number)) for it in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for first in received[:1]:
            signal.raise_signal(first)


def _identity(path: Path) -> object:
    target = Path(os.path.realpath(path))
    try:
        status = target.stat()
    except OSError:
        return target
    return status.st_dev, status.st_ino


def _is_stream(path: Path) -> bool:
    return path.exists() and not (path.is_file() or path.is_dir())


@contextlib.contextmanager
def naming(path: Path, kind: type[CotuneError], only: Path | None = None) -> Iterator[None]:
    """Says that `path` failed, for any `OSError` or for those about the file `only`."""
    try:
        yield
    except OSError as error:
        if only and str(error.filename) != str(only):
            raise
        raise kind(f"{path}: cannot be written: {error.strerror}") from error
