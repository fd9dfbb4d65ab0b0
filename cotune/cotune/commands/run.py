"""`cotune.run`: a network's outputs for the user's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cotune.commands.options import BEST, public_errors, read_designs, read_target
from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import NO_ACCELERATOR, Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.outsiders import without_faulty
from cotune.cotuner.profile import SOFTWARE, layer_rows, least_memory_bytes
from cotune.cotuner.search import Job, Search, plan_one_design, plan_software
from cotune.cotuner.workload import Workload
from cotune.deployment.hardware import Folders, Hardware, is_board
from cotune.errors import InputError
from cotune.families.plugins import Plugins, load_families
from cotune.graph.settings import InputShape, Samples
from cotune.measuring.execution import Run
from cotune.measuring.simulation import Program, WholeRun
from cotune.network import Network
from cotune.network.arrays import (
    Arrays,
    Batch,
    check_output,
    check_writable,
    read_batch,
    save_arrays,
)
from cotune.network.reference import run_reference
from cotune.problems import not_one_of
from cotune.progress import Progress, silent
from cotune.readers import read_network
from cotune.results import LayerRow, RunResult
from cotune.workers.executor import Executor
from cotune_sw.firmware import Firmware, TooLarge

_SIMULATOR, _REFERENCE = "sim", "reference"


def run(
    path: str | PathLike[str],
    inputs: Arrays | str | PathLike[str],
    *,
    output: str | PathLike[str] | None = None,
    design: str = BEST,
    plugins: Plugins = (),
    device: str = _SIMULATOR,
    builds: Folders = (),
    board: str | PathLike[str] = "pynq-z2",
    budget: str | None = None,
    dtype: str | None = None,
    input_shape: InputShape | None = None,
    calibrate: Samples | None = None,
    core: str | None = None,
    share: bool = True,
    overlap: bool = False,
    trace: str | PathLike[str] | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> RunResult:
    """Runs the network on an array, on arrays by name, or on an `.npy` or `.npz` file.

    The options are those of `cotune run`. On the RTL every step of every inference is checked
    against the reference. Raises `InputError` for a bad file or option, before any long work, and
    `CotuneError` for any other failure.
    """
    on_board = is_board(device, builds, _SIMULATOR, _REFERENCE)
    if trace is not None and device != _SIMULATOR:
        raise InputError("--trace needs --device sim: nothing else has a waveform")
    families = load_families(plugins)
    requests = read_designs([design], families)
    with public_errors(), Executor(jobs) as executor:
        network = read_network(path, dtype, input_shape, calibrate)
        target = read_target(network, board, budget, core, families)
        batch = read_batch(inputs, network.inputs)
        if output is not None:
            check_output(Path(output), network.outputs)
        if trace is not None:
            check_writable(Path(trace))
        if device == _REFERENCE:
            result = _on_reference(network, batch)
        elif on_board:
            hardware = Hardware(device, builds, board, budget=budget, core=core)
            target = hardware.target(network, families)
            job = Job(Workload(network), target, (), share, overlap, executor, progress)
            result = _on_board(job, batch, hardware, design)
        else:
            job = Job(Workload(network), target, requests, share, overlap, executor, progress)
            result = _on_rtl(job, batch, None if trace is None else Path(trace).absolute())
    if output is not None:
        save_arrays(Path(output), result.outputs)
    return result


def _on_reference(network: Network, batch: Batch) -> RunResult:
    results = []
    for inputs in batch.inferences:
        tensors = run_reference(network, inputs)
        results.append({tensor.name: tensors[tensor.name] for tensor in network.outputs})
    return RunResult(
        design=None,
        core=None,
        cycles=None,
        time_ms=None,
        basis=None,
        inferences=len(results),
        layers=tuple(LayerRow(it.name, it.operator.type, SOFTWARE) for it in network.layers),
        notes=network.notes,
        outputs=_outputs(network, batch, results),
    )


class _Inference(NamedTuple):
    program: Program
    firmware: Firmware
    inputs: Mapping[str, np.ndarray]
    trace: Path | None


def _on_rtl(job: Job, batch: Batch, trace: Path | None) -> RunResult:
    bench, candidate = choose_design(job)
    program = bench.program(candidate)
    firmware = program.compile(job.target.board.memory_bytes)
    work = [
        _Inference(program, firmware, inputs, None if index else trace)
        for index, inputs in enumerate(batch.inferences)
    ]
    runs: dict[int, Run] = {}
    job.progress("Running inputs", 0, len(work))
    for index, finished in job.executor.as_completed(_infer, work):
        runs[index] = finished
        job.progress("Running inputs", len(runs), len(work))

    first = replace(candidate, run=WholeRun(runs[0].steps, firmware.size_bytes))
    return _result(job, first, batch, [runs[index].outputs for index in sorted(runs)])


def _on_board(job: Job, batch: Batch, hardware: Hardware, design: str) -> RunResult:
    """`best` is the built design with the best plan."""
    if design not in (choices := [BEST, NO_ACCELERATOR, *hardware.builds]):
        raise InputError(not_one_of("design among the builds", design, choices))
    names = hardware.builds if design == BEST else [design]
    requests = [read_designs([name], job.target.families) for name in names]
    plans = [choose_design(replace(job, requests=it)) for it in requests]
    bench, candidate = min(plans, key=lambda plan: plan[1].cycles)
    measured, outputs = hardware.run(bench, candidate, batch.inferences)
    return _result(job, measured, batch, outputs)


def _result(
    job: Job, first: Candidate, batch: Batch, outputs: Sequence[Mapping[str, np.ndarray]]
) -> RunResult:
    network, clock = job.workload.network, Clock(job.target.board.clock_mhz * 1000)
    return RunResult(
        design=first.accelerator.name,
        core=str(first.accelerator.core),
        cycles=first.cycles,
        time_ms=clock.time_ms(first.cycles),
        basis=first.basis,
        inferences=len(outputs),
        layers=layer_rows(network, first, job.target, clock),
        notes=network.notes,
        outputs=_outputs(network, batch, outputs),
    )


def choose_design(job: Job) -> tuple[Bench, Candidate]:
    # This is found before the long work; the exact size is known only once it is compiled.
    least_bytes = least_memory_bytes(job.workload.network, steps=())
    if least_bytes > job.target.board.memory_bytes:
        raise TooLarge(least_bytes, job.target.board.memory_bytes)
    is_named = bool(job.requests) and job.requests[0].named
    if not job.target.rivals and (is_named or not job.requests):
        return plan_one_design(job) if is_named else plan_software(job)
    search = Search(job) if is_named else without_faulty(job, Search)[0]
    rows = search.ranking.rows()
    winner = next((it for it in rows if not (is_named and it.is_software)), rows[0])
    return search.bench_of(winner), winner


def _infer(inference: _Inference) -> Run:
    return inference.program.run(inference.firmware, inference.inputs, inference.trace)


def _outputs(
    network: Network, batch: Batch, results: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    return {
        tensor.name: batch.stack(tensor, [result[tensor.name] for result in results])
        for tensor in network.outputs
    }
