"""`cotune.explore`: which accelerator a network deserves."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from cotune.commands.options import BEST, public_errors, read_designs, read_target
from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.explain import budget_notes
from cotune.cotuner.fit import FitCheck
from cotune.cotuner.outsiders import without_faulty
from cotune.cotuner.reconfiguration import plan_phases
from cotune.cotuner.search import Job, Search
from cotune.cotuner.summary import Summary
from cotune.cotuner.supplied import PICOSECONDS_PER_MS, rank_supplied
from cotune.cotuner.target import Target
from cotune.cotuner.workload import Workload
from cotune.deployment.hardware import SIMULATOR, Folders, Hardware, is_board
from cotune.errors import InputError
from cotune.families import is_plugin
from cotune.families.plugins import Plugins, load_families
from cotune.graph.settings import InputShape, Samples
from cotune.measuring.effort import read_effort
from cotune.progress import Progress, silent
from cotune.readers import read_network
from cotune.reporting.commands import command_lines
from cotune.reporting.files import prepare_folder, write_report
from cotune.results import Exploration, Verification
from cotune.store.tables import Key, Table
from cotune.workers.executor import Executor
from cotune_bitstreams.synthesis import yosys_version

_EXPLORATIONS = Table("exploration", Exploration, ["cotune", "cotune_bitstreams"])


def explore(
    path: str | PathLike[str],
    *,
    board: str | PathLike[str] = "pynq-z2",
    budget: str | None = None,
    dtype: str | None = None,
    input_shape: InputShape | None = None,
    calibrate: Samples | None = None,
    core: str | None = None,
    designs: str | Sequence[str] = (),
    plugins: Plugins = (),
    share: bool = True,
    costs: str | PathLike[str] | None = None,
    overlap: bool = False,
    reconfigure_ms: float | None = None,
    synthesize: bool = False,
    effort: str = "normal",
    time_limit: float | None = None,
    device: str = SIMULATOR,
    builds: Folders = (),
    out: str | PathLike[str] | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Exploration:
    """Ranks the designs that could fill the accelerator slot, with software as one of them.

    The options are those of `cotune explore`. Raises `InputError` for a bad file or option, and
    `CotuneError` for any other failure, such as an output that differs from the reference.
    """
    options = _changed_options(locals())
    names = [designs] if isinstance(designs, str) else list(designs)
    if reconfigure_ms is not None and not 0 <= reconfigure_ms < math.inf:
        raise InputError(f"--reconfigure-ms is {reconfigure_ms}; it must be a finite number from 0")
    if costs is not None:
        _refuse_with_costs(budget=budget is not None, overlap=overlap, synthesize=synthesize)
    on_board = is_board(device, builds, SIMULATOR)
    families = load_families(plugins)
    depth = read_effort(effort, time_limit)
    if out is not None:
        prepare_folder(Path(out))
    with public_errors(), Executor(jobs, cluster) as executor:
        workload = Workload(read_network(path, dtype, input_shape, calibrate))
        if on_board:
            unwanted = {"budget": budget, "core": core, "design": names, "costs": costs}
            unwanted_too = {"synthesize": synthesize, "reconfigure-ms": reconfigure_ms is not None}
            hardware = Hardware(device, builds, board, **unwanted, **unwanted_too)
            target = hardware.target(workload.network, families)
            requests = read_designs([*hardware.builds], families)
            job = Job(workload, target, requests, share, overlap, executor, progress, depth)
            result = explore_on_rtl(job, hardware=hardware)
        elif costs is not None:
            target = read_target(workload.network, board, budget, core)
            names = [] if BEST in names else names
            result = _from_costs(workload, target, Path(costs), share, names, reconfigure_ms)
        else:
            target = read_target(workload.network, board, budget, core, families)
            if target.rivals and reconfigure_ms is not None:
                raise InputError("--reconfigure-ms plans for one core: name it instead of auto")
            requests = read_designs(names or [BEST], families)
            job = Job(workload, target, requests, share, overlap, executor, progress, depth)
            # Asking for its version also finds a missing Yosys before the long work.
            key = _key(job, effort, reconfigure_ms, synthesize and yosys_version())
            search = functools.partial(_rank_sound_families, job, reconfigure_ms, synthesize)
            # A plug-in may read any file, so only its measurements are kept: by Verilog and C.
            has_plugins = any(is_plugin(request.family) for request in requests)
            result = (
                search()
                if has_plugins
                else _EXPLORATIONS.cached(key, search, keep=lambda: not depth.deadline.was_hit)
            )
    if out is not None:
        write_report(result, Path(out), command_lines(path, options, result))
    return result


def _changed_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `explore` that decide its result and differ from their defaults."""
    return {
        name: arguments[name]
        for name, default in (explore.__kwdefaults__ or {}).items()
        if name not in ("out", "jobs", "cluster", "progress")
        and repr(arguments[name]) != repr(default)
    }


def _key(job: Job, *options: object) -> Key:
    target = job.target
    system = (target.board, target.budget, [it.core for it in (target, *target.rivals)])
    search = (job.requests, job.share, job.overlap, options)
    network = job.workload.network
    learned = [it.tuner.learned(network.layers) for it in (job, *job.rivals)]
    subject = f"{network.name} on {target.board.name}"
    return _EXPLORATIONS.key(network, system, search, learned, subject=subject)


def _refuse_with_costs(**given: bool) -> None:
    if options := [f"--{name}" for name, is_given in given.items() if is_given]:
        raise InputError(
            f"{' and '.join(options)} cannot go with --costs, which ranks by its times alone"
        )


def _from_costs(
    workload: Workload,
    target: Target,
    path: Path,
    share: bool,
    designs: Sequence[str],
    swap_ms: float | None,
) -> Exploration:
    ranking = rank_supplied(workload, path, share, designs)
    clock = Clock(PICOSECONDS_PER_MS, ticks_are_cycles=False)
    phases = []
    if swap_ms is not None:
        phases = plan_phases(workload, ranking.pool, swap_ms * clock.ticks_per_ms)
    return Summary(ranking, target, clock, swap_ms=swap_ms, phases=phases).result()


def _rank_sound_families(job: Job, swap_ms: float | None, synthesize: bool) -> Exploration:
    result, faults = without_faulty(job, lambda it: explore_on_rtl(it, swap_ms, synthesize))
    return replace(result, notes=(*faults, *result.notes))


def explore_on_rtl(
    job: Job,
    swap_ms: float | None = None,
    synthesize: bool = False,
    hardware: Hardware | None = None,
) -> Exploration:
    """`explore`, once its options are read. With `hardware`, every row is then run there."""
    clock = Clock(job.target.board.clock_mhz * 1000)
    search, fit = Search(job), FitCheck(job.target)
    if hardware:
        search.ranking.pool = [
            hardware.run(search.bench_of(it), it)[0] for it in search.ranking.pool
        ]
    while True:
        phases = [] if swap_ms is None else search.reconfigure(swap_ms * clock.ticks_per_ms)
        winner = search.ranking.rows()[0]
        if not synthesize or fit.passes(winner):
            break
        search.reject(winner.accelerator)

    naive_cycles = sum(it.naive_cycles * layer.output.count for layer, it in search.tuned.items())
    return Summary(
        search.ranking,
        job.target,
        clock,
        naive_cycles=naive_cycles,
        designs_screened=len(search.screened),
        verified=_verification(search.bench_of(winner), winner, job.target),
        synthesized=fit.resources,
        swap_ms=swap_ms,
        phases=phases,
        notes=[
            *budget_notes(job.target, search.screenings, winner),
            *fit.notes,
            *job.effort.deadline.notes(),
        ],
    ).result()


def _verification(bench: Bench, winner: Candidate, target: Target) -> Verification | None:
    if not winner.run:
        return None
    slowed = bench.cycles_on(winner, replace(target.board.memory, bursts_in_flight=1))
    return Verification(winner.accelerator.name, winner.cycles, True, *slowed)
