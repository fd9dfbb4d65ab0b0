"""`cotune.explore`: which accelerator a network deserves."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cotune.building.advice import build_options
from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import Candidate, software_candidate
from cotune.cotuner.choices import BEST, read_designs, start_job
from cotune.cotuner.cores import may_shed_fpu, plainest_core
from cotune.cotuner.exploring import explore_on_rtl, explore_stored, explore_supplied
from cotune.cotuner.search import Job
from cotune.deployment.hardware import Hardware, is_board
from cotune.errors import InputError
from cotune.graph.settings import InputShape, Samples
from cotune.network.images import Numbers
from cotune.options import (
    DEFAULT_BOARD,
    MODEL_PORTS,
    SIMULATOR,
    File,
    Files,
    RankOptions,
    ReadOptions,
    SearchOptions,
    TargetOptions,
    folded,
)
from cotune.progress import Progress, silent
from cotune.reporting.commands import Commands, command_line
from cotune.reporting.files import report_files, write_report
from cotune.results import Exploration
from cotune.writing.arrays import numpy_file
from cotune.writing.files import check_outputs
from cotune.writing.inputs import input_files
from cotune_hw.cache import digest


def explore(
    path: File,
    *,
    board: File = DEFAULT_BOARD,
    budget: str | None = None,
    dtype: str | None = None,
    input_shape: InputShape | None = None,
    calibrate: Samples | None = None,
    keep_float: str | Sequence[str] = (),
    mean: Numbers | None = None,
    std: Numbers | None = None,
    io: str = MODEL_PORTS,
    core: str | None = None,
    designs: str | Sequence[str] = (),
    plugins: Files = (),
    share: bool = True,
    costs: File | None = None,
    overlap: bool = False,
    reconfigure_ms: float | None = None,
    synthesize: bool = False,
    effort: str = "normal",
    time_limit: float | None = None,
    device: str = SIMULATOR,
    builds: Files = (),
    out: File | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress = silent,
) -> Exploration:
    """Ranks the designs that could fill the accelerator slot, with software as one of them.

    The options are those of `cotune explore`. Raises `InputError` for a bad file or option, and
    `CotuneError` for any other failure, such as an output that differs from the reference.
    """
    read = ReadOptions(path, dtype, input_shape, calibrate, keep_float, mean, std, io)
    system = TargetOptions(board, budget, core, plugins, device, builds)
    search = SearchOptions(share, overlap, effort, time_limit, jobs, cluster)
    names = (designs,) if isinstance(designs, str) else tuple(designs)
    rank = RankOptions(names, costs, reconfigure_ms, synthesize)
    if reconfigure_ms is not None and not 0 <= reconfigure_ms < math.inf:
        raise InputError(f"--reconfigure-ms is {reconfigure_ms}; it must be a finite number from 0")
    if costs is not None:
        _refuse_with_costs(budget=budget is not None, overlap=overlap, synthesize=synthesize)
    on_board = is_board(device, builds, SIMULATOR)
    searched = () if on_board or costs is not None else names or [BEST]
    with start_job(read, system, search, searched, progress) as job:
        if out is not None:
            sources = input_files(job.workload.network.files, calibrate, board, plugins, costs)
            check_outputs(report_files(Path(out)), sources, makes_folders=True)
        if on_board:
            result = _on_board(job, system, rank)
        elif costs is not None:
            names = () if BEST in map(folded, names) else names
            result = explore_supplied(job, Path(costs), names, reconfigure_ms)
        else:
            result = explore_stored(job, effort, reconfigure_ms, synthesize)
    if out is not None:
        folder, samples = Path(out), {}
        if isinstance(calibrate, np.ndarray | Mapping):  # a command can only name a file
            data, suffix = numpy_file(calibrate), "npz" if isinstance(calibrate, Mapping) else "npy"
            file = folder / f"calibration-{digest(data)[:8]}.{suffix}"  # so it replaces no other
            read, samples = replace(read, calibrate=file), {file: data}
        search = replace(search, jobs=None, cluster=None)  # they change no result
        repeat, build = command_line("explore", read, system, rank, search), None
        if costs is None and (advice := build_options(job, system, result.winner, folder)):
            build = command_line("build", read, advice.system, search, more=advice.words)
        write_report(result, folder, Commands(repeat, build), samples)
    return result


def _on_board(job: Job, system: TargetOptions, rank: RankOptions) -> Exploration:
    fixed = {"budget": system.budget, "core": system.core, "design": rank.designs}
    unwanted = {"synthesize": rank.synthesize, "reconfigure-ms": rank.reconfigure_ms is not None}
    hardware = Hardware(
        system.device, system.builds, system.board, **fixed, costs=rank.costs, **unwanted
    )
    target = hardware.target(job.workload.network, job.target.families)
    job = replace(job, target=target, requests=read_designs([*hardware.builds], target.families))
    baseline = _simulated_baseline(job)

    def rerun(bench: Bench, it: Candidate) -> Candidate:
        if baseline and it.is_software:
            return replace(it, accelerator=baseline.accelerator, plan=baseline.plan, run=None)
        return hardware.run(bench, it)[0]

    result = explore_on_rtl(job, rerun=rerun)
    if not baseline:
        return result
    note = "No build has an FPU, so software alone is simulated, on the core that it would need."
    core, software = str(baseline.accelerator.core), replace(result.software, naive_cycles=None)
    return replace(result, core=core, software=software, notes=(*result.notes, note))


def _simulated_baseline(job: Job) -> Candidate | None:
    """If the builds have shed the FPU: soft float on the board would inflate every speedup."""
    network, built = job.workload.network, job.target
    if built.core.has("f") or not may_shed_fpu(network):
        return None
    job = replace(job, target=built.with_core(plainest_core(network)))
    return software_candidate(job.planner(job.tune(network.layers)), job.target.empty_slot())


def _refuse_with_costs(**given: bool) -> None:
    if options := [f"--{name}" for name, is_given in given.items() if is_given]:
        raise InputError(
            f"{' and '.join(options)} cannot go with --costs, which ranks by its times alone"
        )
