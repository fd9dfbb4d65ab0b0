"""`cotune.run`: a network's outputs for the user's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cotune.arrays import (
    Arrays,
    Batch,
    check_output,
    check_writable,
    load_arrays,
    make_batch,
    save_arrays,
)
from cotune.cotuner.bench import Bench
from cotune.cotuner.candidate import Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.profile import SOFTWARE, layer_rows, least_memory_bytes
from cotune.cotuner.search import Job, Search, plan_one_design, plan_software
from cotune.cotuner.workload import Workload
from cotune.errors import InputError
from cotune.execution import Run
from cotune.executor import Executor
from cotune.network import Network
from cotune.options import BEST, public_errors, read_designs, read_target
from cotune.progress import Progress, silent
from cotune.readers import read_network
from cotune.readers.problems import not_one_of
from cotune.reference import run_reference
from cotune.results import LayerRow, RunResult
from cotune.simulation import Program, WholeRun
from cotune_sw.firmware import Firmware, TooLarge

_SIMULATOR, _REFERENCE = "sim", "reference"


def run(
    path: str | PathLike[str],
    inputs: Arrays | str | PathLike[str],
    *,
    output: str | PathLike[str] | None = None,
    design: str = BEST,
    device: str = _SIMULATOR,
    board: str | PathLike[str] = "pynq-z2",
    budget: str | None = None,
    dtype: str | None = None,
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
    if device not in (_SIMULATOR, _REFERENCE):
        raise InputError(not_one_of("device", device, [_SIMULATOR, _REFERENCE]))
    if trace is not None and device == _REFERENCE:
        raise InputError("--trace needs --device sim: the reference has no waveform")
    requests = read_designs([design])
    with public_errors(), Executor(jobs) as executor:
        network = read_network(path, dtype)
        target = read_target(network, board, budget, core)
        batch = _read_batch(inputs, network)
        if output is not None:
            check_output(Path(output), network.outputs)
        if trace is not None:
            check_writable(Path(trace))
        if device == _REFERENCE:
            result = _on_reference(network, batch)
        else:
            job = Job(Workload(network), target, requests, share, overlap, executor, progress)
            result = _on_rtl(job, batch, None if trace is None else Path(trace).absolute())
    if output is not None:
        save_arrays(Path(output), result.outputs)
    return result


def _read_batch(inputs: Arrays | str | PathLike[str], network: Network) -> Batch:
    if not isinstance(inputs, str | PathLike):
        return make_batch(inputs, network.inputs)
    arrays = load_arrays(Path(inputs))
    try:
        return make_batch(arrays, network.inputs)
    except InputError as error:
        raise InputError(f"{inputs}: {error}") from None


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
    network, board = job.workload.network, job.target.board
    bench, candidate = choose_design(job)
    program = bench.program(candidate)
    firmware = program.compile(board.memory_bytes)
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
    clock = Clock(board.clock_mhz * 1000)
    return RunResult(
        design=first.accelerator.name,
        core=job.target.core.isa,
        cycles=first.cycles,
        time_ms=clock.time_ms(first.cycles),
        basis=first.basis,
        inferences=len(runs),
        layers=layer_rows(network, first, job.target, clock),
        notes=network.notes,
        outputs=_outputs(network, batch, [runs[index].outputs for index in sorted(runs)]),
    )


def choose_design(job: Job) -> tuple[Bench, Candidate]:
    # This is found before the long work; the exact size is known only once it is compiled.
    least_bytes = least_memory_bytes(job.workload.network, steps=())
    if least_bytes > job.target.board.memory_bytes:
        raise TooLarge(least_bytes, job.target.board.memory_bytes)
    if not job.requests:
        return plan_software(job)
    if job.requests[0].named:
        return plan_one_design(job)
    search = Search(job)
    return search.bench, search.ranking.rows()[0]


def _infer(inference: _Inference) -> Run:
    return inference.program.run(inference.firmware, inference.inputs, inference.trace)


def _outputs(
    network: Network, batch: Batch, results: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    return {
        tensor.name: batch.stack(tensor, [result[tensor.name] for result in results])
        for tensor in network.outputs
    }
