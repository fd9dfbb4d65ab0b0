"""The command lines that repeat an exploration and build its winner."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from cotune.results import Exploration

_FLAGS = {"designs": "design", "builds": "build", "plugins": "plugin"}
_NOT_FOR_BUILD = ("designs", "reconfigure_ms", "synthesize", "device", "builds")


class Commands(NamedTuple):
    explore: str
    build: str | None  # None if the winner cannot be built


def command_lines(path: object, options: Mapping[str, Any], result: Exploration) -> Commands:
    """`options` are the keyword arguments of `cotune.explore` that differ from their defaults."""
    explore = shlex.join(["cotune", "explore", str(path), *_words(options)])
    if "costs" in options or not result.winner.deployable:
        return Commands(explore, None)
    shared = {name: value for name, value in options.items() if name not in _NOT_FOR_BUILD}
    if "core" in shared:
        shared["core"] = result.winner.core
    words = _words({**shared, "design": result.winner.design, "out": "build"})
    return Commands(explore, shlex.join(["cotune", "build", str(path), *words]))


def _words(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        flag = _FLAGS.get(name, name).replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            for item in value if isinstance(value, list | tuple) else [value]:
                yield from (f"--{flag}", str(item))
