"""Tunes the layers of a network in software, each distinct geometry once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from cotune.basis import Basis
from cotune.executor import Executor
from cotune.measure import MEASURING_MODULES
from cotune.progress import Progress, silent
from cotune.store import Table
from cotune.tuning.bench import Bench
from cotune.tuning.geometry import Geometry
from cotune.tuning.search import search
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig
from cotune_sw.kernels import Schedule, naive_schedule
from cotune_sw.layers import Layer, Step
from cotune_sw.memory_plan import is_alias

STAGE = "Tuning software"

Result = TypeVar("Result")


@dataclass(frozen=True)
class TunedLayer:
    """The best schedule found, and what one instance takes with it, from cold caches."""

    schedule: Schedule
    cycles: int
    naive_cycles: int
    instructions: int
    basis: Basis  # of `cycles` and `instructions`
    naive_basis: Basis


@dataclass(frozen=True)
class _Choice:
    schedule: Schedule


_SOURCES = (*MEASURING_MODULES, "cotune.tuning")
_TUNED = Table("tuned layer", TunedLayer, _SOURCES)
_CHOICES = Table("schedule", _Choice, _SOURCES)


def tune_layers(
    layers: Iterable[Layer],
    core: CoreConfig,
    timing: MemoryTiming,
    executor: Executor,
    progress: Progress = silent,
) -> dict[str, TunedLayer]:
    """By layer name. A reshape that the memory planner turns into an alias takes no cycles."""
    layers = list(layers)
    tuned = _each_geometry(_TUNED, _tune, layers, core, timing, executor, progress)
    return {
        layer.name: tuned.get(layer.name)
        or TunedLayer(naive_schedule(layer.operator), 0, 0, 0, Basis.COMPOSED, Basis.COMPOSED)
        for layer in layers
    }


def choose_schedules(
    layers: Iterable[Layer],
    core: CoreConfig,
    timing: MemoryTiming,
    executor: Executor,
    progress: Progress = silent,
) -> dict[str, Schedule]:
    """The schedules that `tune_layers` picks, without the runs that give its figures."""
    layers = list(layers)
    chosen = _each_geometry(_CHOICES, _choose, layers, core, timing, executor, progress)
    return {
        it.name: chosen[it.name].schedule if it.name in chosen else naive_schedule(it.operator)
        for it in layers
    }


def _each_geometry(
    table: Table[Result],
    function: Callable[[Bench], Result],
    layers: list[Layer],
    core: CoreConfig,
    timing: MemoryTiming,
    executor: Executor,
    progress: Progress,
) -> dict[str, Result]:
    benches = [
        Bench(layer.name, Geometry.of(layer.operator), core, timing)
        for layer in layers
        if not is_alias(Step((layer,)))
    ]
    # The longest jobs go first, so that the workers finish together.
    benches.sort(key=lambda it: -it.rough_cycles(naive_schedule(it.outline)))
    keys = [_key(table, bench) for bench in benches]
    results = table.map(function, benches, keys, executor, lambda *counts: progress(STAGE, *counts))
    return {bench.name: result for bench, result in zip(benches, results, strict=True)}


def _key(table: Table, bench: Bench) -> str:
    return table.key(repr(bench.geometry), bench.core, bench.memory)


def _choose(bench: Bench) -> _Choice:
    return _CHOICES.cached(_key(_CHOICES, bench), lambda: _Choice(search(bench)))


def _tune(bench: Bench) -> TunedLayer:
    schedule = _choose(bench).schedule
    tuned, naive = bench.time(schedule), bench.time(naive_schedule(bench.outline))
    return TunedLayer(
        schedule, tuned.cycles, naive.cycles, tuned.instructions, tuned.basis, naive.basis
    )
