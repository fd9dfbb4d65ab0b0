"""Runs the programs that place and route, which take minutes or hours."""

import contextlib
import queue
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cotune_bitstreams.synthesis import SynthesisError

# Called with a stage's name, how many of its passes are done, and about how many it takes.
Progress = Callable[[str, int, int], None]
_SILENT_SECONDS = 3600  # a pass over a full chip may take ten minutes


class Stage(NamedTuple):
    name: str
    pattern: re.Pattern[str]  # of the line after each pass, with its number
    passes: int


def follow(
    name: str,
    command: Sequence[str],
    log_file: Path,
    stages: Sequence[Stage] = (),
    progress: Progress = lambda *_: None,
) -> None:
    """Runs it beside its log, reports each pass, and ends it if interrupted.

    Raises `SynthesisError` if it fails.
    """
    with (
        log_file.open("w", encoding="utf-8", buffering=1) as log,
        subprocess.Popen(
            command,
            cwd=log_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        try:
            for line in _lines(name, process):
                log.write(line)
                for stage in stages:
                    if match := stage.pattern.search(line):
                        progress(stage.name, min(int(match[1]), stage.passes - 1), stage.passes)
            process.wait()
        finally:
            process.kill()
    if process.returncode:
        ending = log_file.read_text("utf-8")[-1500:]
        raise SynthesisError(f"{name} ended with status {process.returncode}:\n{ending}")


def _lines(name: str, process: subprocess.Popen[str]) -> Iterator[str]:
    """Raises `SynthesisError` if it falls silent, since a router can stall."""
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        with contextlib.suppress(ValueError):  # the pipe was closed after an interruption
            for line in process.stdout or ():
                lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    try:
        while (line := lines.get(timeout=_SILENT_SECONDS)) is not None:
            yield line
    except queue.Empty:
        minutes = _SILENT_SECONDS / 60
        raise SynthesisError(f"{name} made no progress in {minutes:g} minutes") from None
