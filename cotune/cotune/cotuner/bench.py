"""Measures candidates on the RTL: step by step, then whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cotune.basis import Basis
from cotune.cotuner.candidate import Accelerator, Candidate, with_measurements
from cotune.cotuner.overlap import overlap_prices
from cotune.cotuner.plan import Placement, Planner, Price
from cotune.cotuner.target import Target
from cotune.executor import Executor
from cotune.families.base import Estimate
from cotune.measure import StepMeasurement, Trial, measure_steps
from cotune.progress import Progress
from cotune.simulation import Program, run_programs
from cotune_hw.bus import MemoryTiming
from cotune_sw.firmware import Task
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import generate
from cotune_sw.layers import Step
from cotune_sw.memory_plan import is_alias

_SCHEDULES_TRIED = 3
_SCHEDULE_REACH = 1.1  # a schedule estimated this much slower than the best is not tried
_LONG_STEP_CYCLES = 1_000_000  # longer steps hide their overheads, so the model's choice stands
_HOPELESS = 2  # a step predicted this many times slower than software is not measured


@dataclass(frozen=True, eq=False)
class _Experiment:
    """The schedules to try for steps that share their geometry."""

    candidate: Candidate
    steps: list[Step]
    trials: list[tuple[Any, Trial]]


@dataclass(frozen=True)
class Bench:
    """The ranking's `Evidence`."""

    planner: Planner
    target: Target
    executor: Executor
    progress: Progress
    overlap: bool = False

    def measure(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        experiments = [it for candidate in candidates for it in self._experiments(candidate)]
        trials = [trial for experiment in experiments for _, trial in experiment.trials]
        results = dict(
            zip(trials, measure_steps(trials, self.executor, self.progress), strict=True)
        )
        prices: dict[Candidate, dict[Step, Price]] = {candidate: {} for candidate in candidates}
        for experiment in experiments:
            schedule, best = min(
                ((schedule, results[trial]) for schedule, trial in experiment.trials),
                key=lambda tried: tried[1].cold.cycles + tried[1].chained.cycles,
            )
            for step in experiment.steps:
                prices[experiment.candidate][step] = _price(step, schedule, best)
        measured = [with_measurements(self.planner, it, prices[it]) for it in candidates]
        return [self._with_overlap(it) for it in measured] if self.overlap else measured

    def run_whole(
        self, candidates: Sequence[Candidate], timing: MemoryTiming | None = None
    ) -> list[Candidate]:
        programs = [self.program(candidate, timing) for candidate in candidates]
        runs = run_programs(programs, self.executor, self.progress, "Running whole networks")
        return [replace(it, run=run) for it, run in zip(candidates, runs, strict=True)]

    def program(self, candidate: Candidate, timing: MemoryTiming | None = None) -> Program:
        """The candidate's complete firmware, by default on the board's memory."""
        network = self.planner.workload.network
        is_measured = timing is None and candidate.plan.basis is not Basis.PREDICTED
        return Program(
            tuple(self._task(candidate.accelerator, it) for it in candidate.plan.placements),
            network.inputs,
            network.outputs,
            self.target.soc(candidate.accelerator),
            timing or self.target.board.memory,
            candidate.plan.cycles if is_measured else None,
        )

    def _task(self, accelerator: Accelerator, placement: Placement) -> Task:
        step, price = placement.step, placement.price
        if is_alias(step):
            return Task(step, None)
        if not placement.in_hardware:
            return Task(step, generate(step.head.operator, price.schedule))
        family = self.target.families[accelerator.kind]
        return price.overlapped or Task(
            step, family.kernel(accelerator.design, step, price.schedule)
        )

    def _with_overlap(self, candidate: Candidate) -> Candidate:
        better = overlap_prices(candidate, self.planner, self.target, self.executor, self.progress)
        return with_measurements(self.planner, candidate, {**candidate.prices, **better})

    def _experiments(self, candidate: Candidate) -> Iterator[_Experiment]:
        planned = set(candidate.plan.hardware_steps)
        groups: dict[str, dict[Step, list[Estimate]]] = {}
        for step, price in candidate.prices.items():
            # Single layers outside the plan are measured for their type's time alone.
            promising = price.cycles < _HOPELESS * self.planner.software[step.head].cycles
            wanted = step in planned or (promising and len(step.layers) == 1)
            if wanted and (estimates := self._estimates(candidate.accelerator, step)):
                groups.setdefault(self.planner.workload.geometry[step], {})[step] = estimates
        for group in groups.values():
            step, estimates = next(iter(group.items()))
            thorough = not planned.isdisjoint(group) and estimates[0].cycles < _LONG_STEP_CYCLES
            trials = list(self._trials(candidate.accelerator, step, estimates))
            if trials:
                yield _Experiment(candidate, list(group), trials if thorough else trials[:1])

    def _estimates(self, accelerator: Accelerator, step: Step) -> list[Estimate]:
        """Screening asked about one step of each geometry; another's scales may be unsupported."""
        family = self.target.families[accelerator.kind]
        try:
            return family.estimates(accelerator.design, step, self.target.board.memory)
        except Unsupported:
            return []

    def _trials(
        self, accelerator: Accelerator, step: Step, estimates: Sequence[Estimate]
    ) -> Iterator[tuple[Any, Trial]]:
        family = self.target.families[accelerator.kind]
        config, timing = self.target.soc(accelerator), self.target.board.memory
        reach = _SCHEDULE_REACH * estimates[0].cycles
        for estimate in estimates[:_SCHEDULES_TRIED]:
            if estimate.cycles > reach:
                return
            try:
                kernel = family.kernel(accelerator.design, step, estimate.schedule)
            except Unsupported:
                continue
            yield estimate.schedule, Trial(step, kernel, config, timing, estimate.cycles or None)


def _price(step: Step, schedule: Any, measurement: StepMeasurement) -> Price:
    count = step.output.count
    counts = measurement.cold + measurement.chained * (count - 1)
    basis = Basis.SIMULATED if count == 1 else Basis.EXTRAPOLATED
    return Price(counts.cycles, count * measurement.chained.cycles, basis, schedule, counts)
