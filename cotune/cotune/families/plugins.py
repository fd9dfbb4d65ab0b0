"""Loads families from outside the package: by entry point, and from files."""

import contextlib
import inspect
import re
import sys
import traceback
import types
from collections.abc import Iterator
from importlib import metadata
from os import PathLike
from pathlib import Path
from typing import Any

from cotune.errors import InputError
from cotune.families import FAMILIES
from cotune.families.base import Family
from cotune.options import Files
from cotune_hw.cache import digest

ENTRY_POINT_GROUP = "cotune.families"

_NAME = re.compile(r"[a-z][a-z0-9_-]*")
_RESERVED_NAMES = ("best", "none", "software")
_PACKAGE = Path(__file__).parents[1]


def load_families(plugins: Files = ()) -> dict[str, Family[Any]]:
    """The built-in families, the installed ones, and those in the files `plugins`.

    A file's family takes the place of an installed one of the same name, so that its author can
    try a change. Raises `InputError` with the cause if a plug-in cannot be used.
    """
    paths = [plugins] if isinstance(plugins, str | PathLike) else plugins
    files = {Path(path).resolve(): Path(path) for path in paths}.values()
    installed = _by_name(_installed())
    return FAMILIES | installed | _by_name(it for path in files for it in _from_file(path))


def describe_exception(error: BaseException) -> str:
    """The exception, and the deepest line that led to it outside cotune and its libraries."""
    text = f"{type(error).__name__}: {error}"
    frames = [it for it in traceback.extract_tb(error.__traceback__) if _is_users(it.filename)]
    if frames and not isinstance(error, SyntaxError):
        text += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    return text


def _is_users(filename: str) -> bool:
    path = Path(filename)
    is_library = any(part == "amaranth" or part.startswith("cotune_") for part in path.parts[:-1])
    is_python = filename.startswith("<") or path.is_relative_to(Path(inspect.__file__).parent)
    return not (is_library or is_python or path.is_relative_to(_PACKAGE))


def _by_name(found: Iterator[tuple[str, Family[Any]]]) -> dict[str, Family[Any]]:
    origins = dict.fromkeys([*FAMILIES, *_RESERVED_NAMES], "cotune itself")
    families = {}
    for origin, family in found:
        name = getattr(family, "name", None)
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(
                f"{origin}: {type(family).__name__}.name is {name!r}; it must be a word of "
                "lower-case letters, digits, - and _"
            )
        if name in origins:
            raise InputError(f"{origin}: the family name {name!r} is taken by {origins[name]}")
        origins[name], families[name] = origin, family
    return families


def _installed() -> Iterator[tuple[str, Family[Any]]]:
    for entry in sorted(metadata.entry_points(group=ENTRY_POINT_GROUP), key=lambda it: it.name):
        package = entry.dist.name if entry.dist else "unknown"
        origin = f"plug-in {entry.value} of the installed package {package}"
        with _loading(origin):
            definition = entry.load()
        if not _is_family(definition):
            raise InputError(f"{origin}: it is not a subclass of cotune.plugin.Family")
        yield origin, _instance(definition, origin)


def _from_file(path: Path) -> Iterator[tuple[str, Family[Any]]]:
    origin = f"plug-in {path}"
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{origin}: cannot be read: {error.strerror}") from error
    # Run from its text: Python's own cache of bytecode can miss an edit within the same second.
    module = types.ModuleType(f"cotune_plugin_{digest(path.resolve())}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)  # for its neighbours; last, so that they shadow nothing
    with _loading(origin):
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    own = [it for it in vars(module).values() if _is_family(it)]
    own = [it for it in dict.fromkeys(own) if it.__module__ == module.__name__]
    # A class without a name of its own may be the base of others.
    named = [it for it in own if hasattr(it, "name")] or own
    if not named:
        raise InputError(f"{origin}: it defines no subclass of cotune.plugin.Family")
    return ((origin, _instance(definition, origin)) for definition in named)


def _is_family(definition: object) -> bool:
    return inspect.isclass(definition) and issubclass(definition, Family)


def _instance(definition: type[Family[Any]], origin: str) -> Family[Any]:
    with _loading(origin):
        return definition()


@contextlib.contextmanager
def _loading(origin: str) -> Iterator[None]:
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for `--json`
            yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{origin} failed to load: {describe_exception(error)}") from error
