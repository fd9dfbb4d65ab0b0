"""Gives the core a share of a hardware step, so that both work at once."""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

from cotune.basis import Basis
from cotune.cotuner.candidate import Candidate
from cotune.cotuner.plan import Planner, Price
from cotune.cotuner.target import Target
from cotune.measuring.measure import isolate
from cotune.measuring.simulation import Program, run_programs
from cotune.progress import Progress
from cotune.software_tuning.slices import UNSEEN_SHARE
from cotune.workers.executor import Executor
from cotune_hw.core.vector.transfer import ACCESS_BYTES
from cotune_sw.firmware import InstanceShare, RowShare, Task
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import generate
from cotune_sw.layers import Layer, Step
from cotune_sw.operators import Operator

_FINE_SPLIT_ROWS = 8  # with this many rows for the core, whole instances balance no better
_LONGEST_GROUP_CYCLES = 5_000_000  # of instances that are simulated together
# Contention, borders and cold caches slow the core, so it is also tried with less than the share
# that would balance the two.
_PARTS_OF_BALANCE = (1.0, 0.85, 0.5)


class _Proposal(NamedTuple):
    task: Task
    instances: int  # how many make one round of the pattern


def overlap_prices(
    candidate: Candidate, planner: Planner, target: Target, executor: Executor, progress: Progress
) -> dict[Step, Price]:
    """New prices for those of the plan's steps that the RTL runs faster with the core's help."""
    proposals = [
        proposal
        for step in candidate.plan.hardware_steps
        if len(step.layers) == 1
        for proposal in _proposals(step, candidate, planner.software[step.head], target)
        if proposal.task.kernels[0].queued
    ]
    config = target.soc(candidate.accelerator)
    programs = [
        Program.alone(task._replace(step=isolate(task.step, size)), config, target.board.memory)
        for task, size in proposals
    ]
    runs = run_programs(programs, executor, progress, "Trying overlap")

    better: dict[Step, Price] = {}
    for (task, size), run in zip(proposals, runs, strict=True):
        alone, count = candidate.prices[task.step], task.step.output.count
        rounds, rest = divmod(count, size)
        cycles = rounds * run.cycles + rest * alone.chained_cycles // count
        if cycles < better.get(task.step, alone).chained_cycles:
            basis = Basis.SIMULATED if count == size else Basis.EXTRAPOLATED
            error = round(UNSEEN_SHARE * cycles) if count != size else 0
            better[task.step] = Price(
                cycles, cycles, basis, alone.schedule, run.steps[0], task, error
            )
    return better


def _proposals(
    step: Step, candidate: Candidate, software: Price, target: Target
) -> Iterator[_Proposal]:
    family, design = target.families[candidate.accelerator.kind], candidate.accelerator.design
    hardware, operator, count = candidate.prices[step], step.head.operator, step.output.count
    balance = hardware.chained_cycles / (hardware.chained_cycles + software.cycles)
    shares = [balance * part for part in _PARTS_OF_BALANCE]

    band_heights: set[int] = set()
    # A kernel may rely on the alignment that its own instances would have.
    aligned = all(it.instance_bytes % ACCESS_BYTES == 0 for it in (step.output, *step.inputs))
    if operator.has_bands and (aligned or count == 1):
        height = operator.output_shape.height
        band_heights = {int(height * share) for share in shares} - {0}
        for rows in sorted(band_heights):
            with contextlib.suppress(Unsupported):
                top, bottom = _band(operator, 0, rows), _band(operator, rows, height)
                core_kernel = generate(top.step.head.operator, software.schedule)
                schedule = family.estimates(design, bottom.step, target.board.memory)[0].schedule
                split = RowShare(core_kernel, bottom.output_offset, bottom.input_offset)
                yield _Proposal(Task(step, family.kernel(design, bottom.step, schedule), split), 1)
    if max(band_heights, default=0) >= _FINE_SPLIT_ROWS:
        return

    for every in sorted({max(2, math.ceil(1 / share)) for share in shares}):
        if every <= count and every * hardware.chained_cycles < _LONGEST_GROUP_CYCLES * count:
            kernel = family.kernel(design, step, hardware.schedule)
            instances = InstanceShare(generate(operator, software.schedule), every)
            yield _Proposal(Task(step, kernel, instances), every)


class _Band(NamedTuple):
    step: Step
    output_offset: int
    input_offset: int


def _band(operator: Operator, start: int, stop: int) -> _Band:
    """The step that computes output rows `start` to `stop`, and where its tensors begin."""
    part, first_row = operator.band(start, stop)
    step = Step((Layer.alone("band", part),))
    return _Band(
        step,
        output_offset=start * step.output.instance_bytes // (stop - start),
        input_offset=first_row * step.inputs[0].instance_bytes // part.input_shape.height,
    )
