"""Gathers what is wrong with a file, so that one error can list all of it."""

import contextlib
import difflib
import reprlib
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NoReturn

from cotune.errors import InputError

_MOST_PROBLEMS = 100
_MOST_CHOICES = 16
_SHORT = reprlib.Repr()
_SHORT.maxstring, _SHORT.maxlevel = 80, 2
_FILES_READ: ContextVar[list[Path]] = ContextVar("files_read")


class FollowsFromEarlier(Exception):
    """A layer reads one that has a problem, so nothing more can be said about it."""


class Problems:
    """The problems found so far in one file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._found: dict[tuple[int, str], None] = {}

    def add(self, cause: str, line: int = 0) -> None:
        self._found[line, cause] = None
        if len(self._found) >= _MOST_PROBLEMS:
            raise InputError(f"{self._text()}\nStopped after {_MOST_PROBLEMS} problems.")

    def check(self) -> None:
        """Raises `InputError` if there are any."""
        if self._found:
            raise InputError(self._text())

    def fail(self, cause: str, line: int = 0) -> NoReturn:
        """Adds a problem that makes reading on pointless, and raises `InputError`."""
        self.add(cause, line)
        raise InputError(self._text()) from None

    def _text(self) -> str:
        return "\n".join(
            f"{self.path}, line {line}: {cause}" if line else f"{self.path}: {cause}"
            for line, cause in sorted(self._found, key=lambda problem: problem[0])
        )


class Refusals:
    """Operators that cannot be read, gathered into one line for each kind and cause."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._places: dict[tuple[str, str], list[str]] = {}

    def add(self, kind: str, place: str, cause: str) -> None:
        self._places.setdefault((kind, cause), []).append(place)

    def check(self) -> None:
        """Raises `InputError` if there are any, or any other problems."""
        for (kind, cause), (first, *others) in self._places.items():
            more = f", and {len(others)} more" if others else ""
            self._problems.add(f"{kind} ({first}{more}): {cause}")
        self._problems.check()


def read_model_file(path: Path, limit_bytes: int) -> bytes:
    """As `read_file`, and refuses what Git leaves in place of a large file."""
    content = read_file(path, limit_bytes)
    if content.startswith(b"version https://git-lfs"):
        Problems(path).fail("this is a Git LFS pointer, not the model; run `git lfs pull`")
    return content


def read_file(path: Path, limit_bytes: int) -> bytes:
    """The file's content. Raises `InputError` if it is missing, empty or too large."""
    problems = Problems(path)
    note_read(path)
    try:
        size = path.stat().st_size
        if not path.is_file():
            problems.fail("this is a folder, not a file" if path.is_dir() else "not a regular file")
        if size > limit_bytes:
            problems.fail(f"the file has {size:,} bytes; the limit is {limit_bytes:,}")
        return path.read_bytes() or problems.fail("the file is empty")
    except FileNotFoundError:
        problems.fail("no such file")
    except OSError as error:
        problems.fail(f"cannot be read: {error.strerror}")


@contextlib.contextmanager
def files_read() -> Iterator[list[Path]]:
    """Lists what the block reads, so that no output replaces a file that a model refers to."""
    token = _FILES_READ.set([])
    try:
        yield _FILES_READ.get()
    finally:
        _FILES_READ.reset(token)


def note_read(path: Path) -> None:
    """For a file that a library opens, and not `read_file`."""
    _FILES_READ.get([]).append(path)


def quote(value: object) -> str:
    """The user's value for a message: shortened, with control characters escaped."""
    return _SHORT.repr(value)


def nearest(word: object, choices: Iterable[str]) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(str(word).lower()[:100], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None


def not_one_of(what: str, word: object, choices: Iterable[str]) -> str:
    """Says that `word` is unknown, and offers the nearest choice and, if they are few, all."""
    choices = [str(choice) for choice in choices]
    text = f"unknown {what} {quote(word)}"
    if 0 < len(choices) <= _MOST_CHOICES:
        text += f" (known: {', '.join(c if c.isprintable() else quote(c) for c in choices)})"
    guess = nearest(word, choices)
    return f"{text}; did you mean {quote(guess)}?" if guess else text
