"""Progress on standard error: bars on a terminal, and plain lines in a log."""

import contextlib
import logging
from collections.abc import Iterator

import rich.progress
from rich.console import Console

from cotune.progress import Progress

_LOGGERS = ("cotune", "cotune_hw", "cotune_sims", "cotune_bitstreams")


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(record.getMessage(), soft_wrap=True)


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """Also shows what the packages log, such as the installation of a tool."""
    console = Console(stderr=True, markup=False, highlight=False)
    handler = _ConsoleHandler(console)
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        with _bar(console) if console.is_interactive else _lines(console) as progress:
            yield progress
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


@contextlib.contextmanager
def _bar(console: Console) -> Iterator[Progress]:
    columns = (
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    with rich.progress.Progress(*columns, console=console, transient=True) as bars:

        def progress(stage: str, done: int, total: int) -> None:
            if not done:
                for finished in bars.task_ids:
                    bars.remove_task(finished)
                bars.add_task(stage, total=total)
            for task in bars.task_ids:
                bars.update(task, completed=done)

        yield progress


@contextlib.contextmanager
def _lines(console: Console) -> Iterator[Progress]:
    def progress(stage: str, done: int, total: int) -> None:
        if total and not done:
            console.print(f"{stage} ({total})")

    yield progress
