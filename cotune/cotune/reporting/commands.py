"""The command lines that repeat an exploration and build its winner."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from cotune.options import (
    SIMULATOR,
    RankOptions,
    ReadOptions,
    SearchOptions,
    TargetOptions,
    options_of,
)
from cotune.results import Exploration


class Commands(NamedTuple):
    explore: str
    build: str | None  # None if the winner cannot be built


def command_lines(
    read: ReadOptions,
    system: TargetOptions,
    search: SearchOptions,
    rank: RankOptions,
    result: Exploration,
) -> Commands:
    search = replace(search, jobs=None, cluster=None)  # they change no result
    explore = _command("explore", read, system, rank, search)
    if rank.costs is not None or not result.winner.deployable:
        return Commands(explore, None)
    system = replace(system, core=system.core and result.winner.core, device=SIMULATOR, builds=())
    last = shlex.join(["--design", result.winner.design, "--out", "build"])
    return Commands(explore, f"{_command('build', read, system, search)} {last}")


def _command(verb: str, *records: object) -> str:
    return shlex.join(["cotune", verb, *(word for it in records for word in _words(it))])


def _words(record: Any) -> Iterator[str]:
    """The options that differ from their defaults."""
    for keyword, option in options_of(record).items():
        flag, value = option.flag(keyword), getattr(record, keyword)
        if repr(value) == repr(option.default):
            continue
        for item in value if isinstance(value, list | tuple) else [value]:
            yield from [flag] if flag else []
            yield from [] if option.type is bool else [str(item)]
