"""Orders the candidates, and has measured whatever the order rests on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from cotune.basis import Basis
from cotune.cotuner.candidate import Accelerator, Candidate
from cotune.cotuner.plan import Planner
from cotune.cotuner.sizing import TIME_TOLERANCE
from cotune.cotuner.workload import LayerType
from cotune.families import is_plugin
from cotune.measuring.effort import Effort

_SHORT_RUN_CYCLES = 1_000_000


class Evidence(Protocol):
    """Turns candidates into better-founded ones, in the same order."""

    def measure(self, candidates: Sequence[Candidate]) -> list[Candidate]: ...

    def run_whole(self, candidates: Sequence[Candidate]) -> list[Candidate]: ...


@dataclass(frozen=True)
class Standing:
    """The whole network's time with one type alone in hardware, on the best design for that."""

    layer_type: LayerType
    candidate: Candidate
    cycles: int
    basis: Basis

    @property
    def time_ms(self) -> float:
        return self.candidate.accelerator.clock.time_ms(self.cycles)


class Ranking:
    """A pool of candidates, the first of which is software on the core that `planner` knows.

    Other cores compete for the rows, but layer types are judged beside that core alone.

    With `named`, the user chose the designs: all are measured, and none gives way to a near-twin.
    """

    def __init__(
        self,
        planner: Planner,
        pool: Iterable[Candidate],
        named: bool = False,
        effort: Effort | None = None,
        goal_ms: float | None = None,
    ) -> None:
        self.goal_ms = goal_ms
        self._effort = effort or Effort()
        self.planner = planner
        self.pool = list(pool)
        self._named = named
        self._kept = {it.accelerator for it in self.pool if named or it.is_software}

    @property
    def software(self) -> Candidate:
        return next(candidate for candidate in self.pool if candidate.is_software)

    def find(self, candidate: Candidate) -> Candidate:
        """The pool's candidate for the same design, or this one if there is none."""
        identity = (candidate.accelerator, candidate.only_type)
        return next(
            (it for it in self.pool if (it.accelerator, it.only_type) == identity), candidate
        )

    def add(self, candidate: Candidate) -> Candidate:
        """Gives a design a row of its own, even beside a near-twin. Returns its candidate."""
        candidate = self.find(candidate)
        if candidate not in self.pool:
            self.pool.append(candidate)
        self._kept.add(candidate.accelerator)
        return candidate

    def remove(self, accelerator: Accelerator) -> None:
        self.pool = [candidate for candidate in self.pool if candidate.accelerator != accelerator]

    def first_to_measure(self) -> list[Candidate]:
        return _unmeasured([*self._always_measured(), *self._doubtful()])

    def settle(self, evidence: Evidence, also: Iterable[Candidate] = ()) -> None:
        """Measures until `also`, and whatever could change the answer, rest on measurements."""
        wanted = [*also, *self._always_measured()]
        while True:
            if pending := _unmeasured([*wanted, *self._doubtful()]):
                self._replace(pending, evidence.measure(pending))
            elif pending := list(filter(self._needs_whole_run, self._run_whole())):
                self._replace(pending, evidence.run_whole(pending))
            else:
                return
            wanted = []

    def rows(self) -> list[Candidate]:
        """Best first, less predictions that pass a measured design or are off the Pareto front.

        A family's best stays even off the front.
        """
        rows, best = self.contenders(), self._best_of_each_family()
        passing = _predicted_above_measured(rows)
        return [
            row
            for row in rows
            if row.measured
            or row.only_type
            or not (row in passing or (row not in best and _is_beaten(row, rows)))
        ]

    def recommended(self) -> Candidate | None:
        """The smallest that meets the goal, or with no goal the fastest."""
        return self.rows()[0] if self.goal_ms is None else self.smallest_within_goal()

    def smallest_within_goal(self, measured: bool = False) -> Candidate | None:
        within = (
            it
            for it in self.contenders()
            if self.goal_ms is not None and it.meets(self.goal_ms) and it.measured >= measured
        )
        return min(within, key=lambda it: it.accelerator.system_size, default=None)

    def standings(self) -> list[Standing]:
        """Every layer type, best first."""
        standings = map(self._standing, self.planner.workload.layer_types)
        return sorted(standings, key=lambda standing: standing.time_ms)

    def alone(self, candidate: Candidate, layer_type: LayerType) -> Standing:
        plan = candidate.planner.alone(candidate.prices, layer_type)
        if plan.hardware_steps == candidate.plan.hardware_steps and not candidate.dense_plan:
            return Standing(layer_type, candidate, candidate.cycles, candidate.basis)
        return Standing(layer_type, candidate, plan.cycles, plan.basis)

    def on_pareto_front(self, candidate: Candidate) -> bool:
        return not _is_beaten(candidate, self.rows())

    def _standing(self, layer_type: LayerType) -> Standing:
        software = self.software
        options = [
            self.alone(candidate, layer_type)
            for candidate in self._contenders(
                [it for it in self.pool if it.planner is self.planner]
            )
            if (self.planner.gain(candidate.prices, layer_type) or 0) > 0
        ]
        return min(
            (option for option in options if option.time_ms < software.time_ms),
            key=lambda option: (not option.candidate.measured, option.time_ms),
            default=Standing(layer_type, software, software.cycles, software.basis),
        )

    def contenders(self) -> list[Candidate]:
        """One candidate for each design, or for each layer type when sharing is forbidden."""
        return self._contenders(self.pool)

    def _contenders(self, pool: Sequence[Candidate]) -> list[Candidate]:
        rows: dict[object, Candidate] = {}
        for candidate in sorted(pool, key=lambda it: (it.time_ms, it.accelerator.system_size)):
            accelerator = candidate.accelerator
            if accelerator in self._kept or not self._has_smaller_twin(candidate, pool):
                rows.setdefault(
                    candidate.only_type or (accelerator.name, accelerator.core), candidate
                )
        return list(rows.values())

    def _has_smaller_twin(self, candidate: Candidate, pool: Iterable[Candidate]) -> bool:
        goal_ms = self.goal_ms
        return candidate.only_type is None and any(
            other.measured >= candidate.measured
            and other.accelerator.kind == candidate.accelerator.kind
            and other.accelerator.system_size < candidate.accelerator.system_size
            and _is_as_fast(other, candidate)
            and (goal_ms is None or other.meets(goal_ms) >= candidate.meets(goal_ms))
            and set(other.prices) >= set(candidate.plan.hardware_steps)
            for other in pool
        )

    def _best_of_each_family(self) -> list[Candidate]:
        slowest_first = sorted(self.pool, key=lambda candidate: -candidate.time_ms)
        on_own_core = (it for it in slowest_first if it.planner is self.planner)
        return list({it.accelerator.kind: it for it in on_own_core}.values())

    def _needs_whole_run(self, candidate: Candidate) -> bool:
        return candidate.run is None and self._effort.runs_whole(candidate.cycles)

    def _run_whole(self) -> list[Candidate]:
        """A sum of steps errs most in a short run, where a whole one costs least."""
        named = (it for it in self.pool if self._named and not it.is_software)
        short = (it for it in named if it.cycles <= _SHORT_RUN_CYCLES)
        return list(dict.fromkeys([*self._leaders(), *short]))

    def _always_measured(self) -> list[Candidate]:
        """Nothing is known of a plug-in's cycle model, so its best is never left to that."""
        if self._named:
            return self.pool
        trusts_models = self._effort.now().model_error < 1
        best = self._best_of_each_family()
        return [it for it in best if is_plugin(it.accelerator.kind) or not trusts_models]

    def _leaders(self) -> list[Candidate]:
        """The first few rows that matter, and the one that the goal recommends."""
        rows = self.contenders()
        top = [it for it in rows[: self._effort.now().top_rows] if self._matters(it, rows[0])]
        if not (within_goal := self.smallest_within_goal()):
            # The runner-up cannot be left out for passing a measured design.
            top += [it for it in rows[1:2] if it in _predicted_above_measured(rows)]
        return list(dict.fromkeys([*top, within_goal] if within_goal else top))

    def _matters(self, candidate: Candidate, leader: Candidate) -> bool:
        """Whether the models' error could make it the answer, or a whole run is all it lacks."""
        if self._named or candidate is leader or (candidate.measured and not candidate.is_software):
            return True
        error = self._effort.now().model_error
        if error < 1 and self.goal_ms is not None and leader.meets(self.goal_ms):
            return False
        return candidate.time_ms * (1 - error * (1 - candidate.core_share)) <= leader.time_ms

    def _doubtful(self) -> list[Candidate]:
        """The candidates whose place may not rest on a prediction."""
        rows = self.contenders()
        # A layer type's row cannot be left out, so it is measured instead.
        measured_types = {it.only_type for it in self.pool if it.measured}
        passing = _predicted_above_measured(rows)
        of_types = [
            row
            for row in rows
            if row.only_type and (row in passing or row.only_type in measured_types)
        ]
        standings = [it.candidate for it in self.standings()]
        if self._effort.now().model_error < 1:
            # A measured leader mostly serves the slot's winner too, so it comes first.
            return _unmeasured([*self._leaders(), *of_types]) or standings[:1]
        return [*self._leaders(), *of_types, *_predicted_above_measured(standings)]

    def _replace(self, old: Sequence[Candidate], new: Sequence[Candidate]) -> None:
        better = dict(zip(old, new, strict=True))
        self.pool = [better.get(candidate, candidate) for candidate in self.pool]


def _unmeasured(candidates: Iterable[Candidate]) -> list[Candidate]:
    return [candidate for candidate in dict.fromkeys(candidates) if not candidate.measured]


def _is_as_fast(other: Candidate, candidate: Candidate) -> bool:
    """On one core, a faster design is no twin: it was picked for another reason than time."""
    both_ran = candidate.run and other.run  # a whole run is never held against a sum of steps
    own_ms, other_ms = (
        it.accelerator.clock.time_ms(it.cycles if both_ran else it.plan.cycles)
        for it in (candidate, other)
    )
    least_ms = own_ms if other.planner is candidate.planner else 0
    return least_ms <= other_ms <= own_ms * TIME_TOLERANCE


def _is_beaten(candidate: Candidate, rows: Iterable[Candidate]) -> bool:
    """Whether a row is both faster and at least as small."""
    size = candidate.accelerator.system_size
    return any(
        row.time_ms < candidate.time_ms and row.accelerator.system_size <= size for row in rows
    )


def _predicted_above_measured(ordered: Sequence[Candidate]) -> list[Candidate]:
    measured = [index for index, it in enumerate(ordered) if it.measured and not it.is_software]
    return _unmeasured(ordered[: max(measured, default=0)])
