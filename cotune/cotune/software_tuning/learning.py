"""Model-guided schedule search: sample, fit, measure the most promising, and fit again."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cotune.measuring.effort import Deadline
from cotune.measuring.measure import MEASURING_MODULES
from cotune.progress import Progress, silent
from cotune.software_tuning.bench import Bench
from cotune.software_tuning.cost_models import MODELS, predict
from cotune.software_tuning.features import Features, features
from cotune.store.tables import Table
from cotune.workers.executor import Executor
from cotune_sw.kernels import Schedule

STRATEGIES = (*MODELS, "random", "exhaustive")
STAGE = "Trying schedules"
DEFAULT_SHARE = 0.1  # of a layer's schedules
_FEWEST_TRIALS = 3
_ROUNDS = 8
# A trial is stopped this far behind the best. Nearer ones run on, since the model learns from them.
_STOP_RATIO = 1.2
_MOST_EXPERIENCE = 2000  # trials of other layers that a model is fitted to
_OWN_WEIGHT = 10  # of a trial of the layer itself, against one of another


@dataclass(frozen=True)
class Observation:
    """One trial, as a model is trained on it."""

    layer: str  # the digest of its identity and system
    system: str
    features: Features
    cycles: float  # for a stopped trial, where it was stopped
    rough_cycles: float
    stopped: bool

    @property
    def target(self) -> float:
        """A trial that was stopped before its rough count says nothing against that count."""
        excess = math.log(self.cycles / self.rough_cycles)
        return max(excess, 0) if self.stopped else excess


TRIALS = Table("trial", Observation, (*MEASURING_MODULES, "cotune.software_tuning"))


class Settings(NamedTuple):
    strategy: str = STRATEGIES[0]
    trials: int | None = None  # for each layer
    seed: int = 0


class LayerSearch:
    """The trials of one layer so far."""

    def __init__(self, bench: Bench, settings: Settings) -> None:
        self.bench, self._settings = bench, settings
        self.space = bench.schedules()
        usual = max(int(DEFAULT_SHARE * len(self.space)), _FEWEST_TRIALS)
        wanted = len(self.space) if settings.strategy == "exhaustive" else usual
        self.budget = min(settings.trials or wanted, len(self.space))
        self.tried: dict[Schedule, Observation] = {}
        self._system = f"{bench.core!r} {bench.memory}"
        self._layer = TRIALS.key(bench.identity, self._system).digest
        self._features = {it: features(bench.outline, it) for it in self.space}
        self._rough = {it: bench.rough_cycles(it) for it in self.space}
        self._random = np.random.default_rng(settings.seed)

    def leaders(self) -> list[Schedule]:
        """The trials that ran to their end, best first."""
        finished = [schedule for schedule, seen in self.tried.items() if not seen.stopped]
        return sorted(finished, key=lambda schedule: self.tried[schedule].cycles)

    def most_cycles(self) -> float:
        """Where the next trials are stopped."""
        return _STOP_RATIO * min((it.cycles for it in self.tried.values()), default=math.inf)

    def propose(self, experience: Sequence[Observation]) -> list[Schedule]:
        """The next round's trials. `experience` may be of any layers and systems."""
        count = min(math.ceil(self.budget / _ROUNDS), self.budget - len(self.tried))
        untried = [schedule for schedule in self.space if schedule not in self.tried]
        if self._settings.strategy == "random":
            return self._sample(untried, count)
        if self._settings.strategy == "exhaustive" or count in (0, len(untried)):
            return untried[: count if self.tried else 1]
        others = [it for it in experience if it.system == self._system and it.layer != self._layer]
        known = [*self.tried.values(), *self._sample(others, _MOST_EXPERIENCE)]
        if not known:
            return _varied(untried)[: min(max(count, _FEWEST_TRIALS), self.budget)]
        weights = [_OWN_WEIGHT if it.layer == self._layer else 1 for it in known]
        excess = predict(
            self._settings.strategy,
            [it.features for it in known],
            [it.target for it in known],
            weights,
            [self._features[schedule] for schedule in untried],
            self._settings.seed,
        )
        cycles = np.log([self._rough[schedule] for schedule in untried]) + excess
        return _varied(untried[index] for index in np.argsort(cycles, kind="stable"))[:count]

    def record(self, schedule: Schedule, cycles: float | None, most_cycles: float) -> None:
        about = (self._layer, self._system, self._features[schedule])
        seen = Observation(*about, cycles or most_cycles, self._rough[schedule], cycles is None)
        self.tried[schedule] = seen
        subject = f"{self.bench.name}: {schedule}"
        TRIALS.put(TRIALS.key(self._layer, schedule, subject=subject), seen)

    def _sample(self, items: list, count: int) -> list:
        return [items[index] for index in self._random.permutation(len(items))[:count]]


def _varied(schedules: Iterable[Schedule]) -> list[Schedule]:
    """Each register block's first comes before any block's second, so a round tries several."""
    seen: dict[object, int] = {}
    turns = {}
    for schedule in schedules:
        block = getattr(schedule, "block", schedule)
        turns[schedule] = seen[block] = seen.get(block, -1) + 1
    return sorted(turns, key=turns.__getitem__)


def run_searches(
    searches: Sequence[LayerSearch],
    experience: Sequence[Observation],
    executor: Executor,
    deadline: Deadline,
    progress: Progress = silent,
) -> None:
    """Advances all in rounds. The trials do not depend on how many workers there are."""
    # The store's order follows its keys, which any change of source shuffles, and models feel it.
    experience = sorted(experience, key=lambda it: (repr(it.features), it.cycles))
    done, total = 0, sum(search.budget for search in searches)
    progress(STAGE, done, total)
    while done < total and (done == 0 or deadline.allows()):
        known = [*experience, *(it for search in searches for it in search.tried.values())]
        work = [
            (it, schedule, it.most_cycles()) for it in searches for schedule in it.propose(known)
        ]
        probes = [(search.bench, schedule, most) for search, schedule, most in work]
        found = {}
        for index, cycles in executor.as_completed(_probe, probes):
            found[index] = cycles
            progress(STAGE, done + len(found), total)
        for index, (search, schedule, most_cycles) in enumerate(work):
            search.record(schedule, found[index], most_cycles)
        done += len(work)


def _probe(work: tuple[Bench, Schedule, float]) -> float | None:
    bench, schedule, most_cycles = work
    return bench.probe(schedule, most_cycles)
