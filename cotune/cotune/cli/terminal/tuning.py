"""The reports of `cotune tune` and `cotune cache`."""

from collections.abc import Iterator
from dataclasses import replace

from rich.console import RenderableType
from rich.filesize import decimal
from rich.text import Text

from cotune.commands.cache import CacheReport
from cotune.reporting.layout import brief, count, plain, shorten, table
from cotune.results import Tuning


def tuning_report(result: Tuning) -> Iterator[RenderableType]:
    for core in dict.fromkeys([result.core, *(it.core for it in result.layers)]):
        layers = tuple(it for it in result.layers if it.core == core)
        yield from _one_core(replace(result, core=core, layers=layers))
    yield from (plain(f"Note: {note}") for note in result.notes)


def _one_core(result: Tuning) -> Iterator[RenderableType]:
    strategy = f", by the {result.strategy} strategy" if result.strategy else ""
    yield Text(plain(f"{result.network} in software on {result.core}{strategy}"), "bold")
    yield table(
        ["layer", ">trials", ">cycles", ">±", "basis", ">naive", "basis", ">gain", " "],
        (
            [
                shorten(it.name, 12),
                f"{it.trials}/{it.schedules}",
                count(it.cycles),
                f"{it.error_cycles / it.cycles:.1%}" if it.error_cycles else "",
                it.basis,
                brief(it.naive_cycles),
                it.naive_basis,
                f"{it.naive_cycles / max(it.cycles, 1):.1f}x",
                "*" if it.kept else "",
            ]
            for it in result.layers
        ),
    )
    if any(it.kept for it in result.layers):
        yield "* is the fastest schedule known, which explore, run and build now use."
    yield "Figures are for one instance, from cold caches. The schedules:"
    yield from (f"{shorten(it.name)}: {it.schedule}" for it in result.layers)


def cache_report(result: CacheReport) -> Iterator[RenderableType]:
    yield Text(plain(f"{result.folder}: {decimal(result.size_bytes)}"), "bold")
    if result.results:
        yield table(
            ["results", ">entries", ">from other versions"],
            ([plain(it.kind), count(it.entries), count(it.outdated)] for it in result.results),
        )
    if result.builds:
        yield table(
            ["builds", ">entries", ">size"],
            ([it.kind, count(it.entries), decimal(it.size_bytes)] for it in result.builds),
        )
    if result.exported is not None:
        yield f"Exported {result.exported:,} results."
    if result.freed_bytes is not None:
        yield f"Pruning freed {decimal(result.freed_bytes)}."
