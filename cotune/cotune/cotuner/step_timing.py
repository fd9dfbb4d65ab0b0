"""What to run to time one step on an accelerator: the whole step, or slices of a long one.

A slice has fewer output rows or filters, and the tiles of the whole step. Slices are used only
where the family's cycle model says that time grows in a straight line from them to the step.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from cotune.basis import Basis
from cotune.cotuner.plan import Price
from cotune.families.base import Estimate, Family, SlicedFamily
from cotune.measuring.execution import Counts
from cotune.measuring.measure import StepMeasurement, Trial
from cotune.software_tuning.slices import UNSEEN_SHARE, Slicing, simulated_share, smallest_size
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.plan import Grain
from cotune_sw.layers import Step
from cotune_sw.operators import Shape

_STRAIGHTNESS = 0.005  # how far the model's slices may be from giving the model's whole
_SETUP_CYCLES = 100_000  # compiling and loading a slice takes as long as simulating these
_LEAST_DIFFERENCE_CYCLES = 10_000
_LEAST_STEPS = (1, 2, 3, 4, 8, 16, 32)
_WIDEST_ERROR = 0.03
_GROWTH, _MOST_GROWTH = 2, 16  # of the simulated work, in each further try and in the last


Results = Mapping[Trial, StepMeasurement]


@dataclass(frozen=True, eq=False)
class StepTiming:
    """One schedule of one step, and a trial for each shape of its slicing."""

    schedule: Any
    slicing: Slicing
    trials: Mapping[Shape, Trial]
    larger: Iterator["StepTiming"]  # to turn to if these slices leave doubt

    def price(self, results: Results, count: int = 1) -> Price:
        """For that many instances."""
        slicing, runs = self.slicing, {shape: results[it] for shape, it in self.trials.items()}
        if slicing.is_whole:
            cold, chained = runs[slicing.whole].cold, runs[slicing.whole].chained
        else:
            cold = chained = _extrapolate(slicing, {shape: it.cold for shape, it in runs.items()})
        counts = cold + chained * (count - 1)
        if slicing.is_whole and count == 1:
            return Price(counts.cycles, chained.cycles, Basis.SIMULATED, self.schedule, counts)
        error = round(self.error_share(results) * counts.cycles)
        figures = (counts.cycles, count * chained.cycles, Basis.EXTRAPOLATED)
        return Price(*figures, self.schedule, counts, error_cycles=error)

    def error_share(self, results: Results) -> float:
        """The slices' own error bar or, if wider, one from their quarrel with the cycle model."""
        if self.slicing.is_whole:
            return UNSEEN_SHARE
        measured = {shape: results[it].cycles for shape, it in self.trials.items()}
        predicted = {shape: it.expected_cycles or 1 for shape, it in self.trials.items()}
        total = self.slicing.total(measured.__getitem__)
        ratio = total / self.slicing.total(predicted.__getitem__)
        # A model that is off by the same share on the longest slice casts no doubt.
        longest = max(measured, key=measured.__getitem__)
        quarrel = min(abs(ratio - 1), abs(ratio - measured[longest] / predicted[longest])) / ratio
        return max(self.slicing.error(measured.__getitem__) / total, quarrel + UNSEEN_SHARE)


def settle(
    timings: Sequence[StepTiming], run: Callable[[list[Trial]], list[StepMeasurement]]
) -> tuple[dict[StepTiming, StepTiming], Results]:
    """Runs each, then larger slices for as long as its error bar is wide. Returns the last."""
    latest = {it: it for it in timings}
    results: dict[Trial, StepMeasurement] = {}
    pending = dict(latest)
    while pending:
        trials = [trial for timing in pending.values() for trial in timing.trials.values()]
        results |= zip(trials, run(trials), strict=True)
        pending = {
            first: larger
            for first, timing in pending.items()
            if timing.error_share(results) > _WIDEST_ERROR and (larger := next(timing.larger, None))
        }
        latest |= pending
    return latest, results


def plan_timing(
    family: Family,
    design: Any,
    config: SocConfig,
    timing: MemoryTiming,
    step: Step,
    estimate: Estimate,
    whole_step_cycles: int,
) -> StepTiming:
    """Raises `Unsupported` if the driver refuses the schedule.

    `design` is the family's own object. For a plug-in, `config` holds only its Verilog.
    """
    schedule, whole = estimate.schedule, step.head.operator.output_shape

    def trial(part: Step, cycles: int, is_slice: bool) -> Trial:
        kernel = family.kernel(design, part, schedule)
        return Trial(part, kernel, config, timing, cycles or None, is_slice)

    def straight_slices(sliced: SlicedFamily, slicing: Slicing) -> dict[Shape, Trial] | None:
        with contextlib.suppress(Unsupported):
            parts = {shape: step.cropped(shape) for shape in slicing.shapes}
            cycles = {
                shape: sliced.predict(design, part, schedule, timing)
                for shape, part in {whole: step, **parts}.items()
            }
            if abs(slicing.total(cycles.__getitem__) / cycles[whole] - 1) < _STRAIGHTNESS:
                return {shape: trial(part, cycles[shape], True) for shape, part in parts.items()}
        return None

    def plans() -> Iterator[StepTiming]:
        first_share = share = 0.0
        if estimate.cycles > whole_step_cycles and isinstance(family, SlicedFamily):
            for slicing in _slicings(family, design, step, estimate):
                is_larger = _GROWTH * share <= simulated_share(slicing)
                if is_larger and (trials := straight_slices(family, slicing)):
                    share = simulated_share(slicing)
                    first_share = first_share or share
                    if share > _MOST_GROWTH * first_share:
                        return
                    yield StepTiming(schedule, slicing, trials, remaining)
        if not first_share or _MOST_GROWTH * first_share >= 1:
            trials = {whole: trial(step, estimate.cycles, False)}
            yield StepTiming(schedule, Slicing(whole, whole), trials, remaining)

    return next(remaining := plans())


def _slicings(family: SlicedFamily, design: Any, step: Step, estimate: Estimate) -> list[Slicing]:
    """Those that are quicker than the whole step, quickest first."""
    whole = step.head.operator.output_shape
    row_steps, filter_steps = family.slice_steps(design, step, estimate.schedule)
    costs = {}
    for (rows, row_gap), (filters, filter_gap) in itertools.product(
        _sizes(whole.height, row_steps), _sizes(whole.channels, filter_steps)
    ):
        share = (row_gap / whole.height or 1) * (filter_gap / whole.channels or 1)
        if share * estimate.cycles >= _LEAST_DIFFERENCE_CYCLES:
            slicing = Slicing(whole, Shape(rows, whole.width, filters), (row_gap, 0, filter_gap))
            setup = _SETUP_CYCLES * (len(slicing.shapes) - 1)
            costs[slicing] = estimate.cycles * simulated_share(slicing) + setup
    return sorted((it for it in costs if costs[it] < estimate.cycles), key=costs.__getitem__)


def _sizes(size: int, steps: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The smallest slice's size along an axis, and the gap to the next."""
    yield size, 0
    for step, least in itertools.product(steps, _LEAST_STEPS):
        small = smallest_size(size, Grain(step, least * step))
        yield from ((small, gap) for gap in {step, least * step} if small + 2 * gap <= size)


def _extrapolate(slicing: Slicing, runs: Mapping[Shape, Counts]) -> Counts:
    fields = {shape: astuple(counts) for shape, counts in runs.items()}
    cycles, instructions, *parts = (
        max(slicing.total(lambda shape, index=index: fields[shape][index]), 0)  # type: ignore[misc]
        for index in range(len(astuple(Counts())))
    )
    # An activity that hardly occurs may come out below zero, so the others are scaled to fit.
    whole_parts = [round(part * cycles / sum(parts)) for part in parts]
    return Counts(sum(whole_parts), round(instructions), *whole_parts)
