"""Times the schedules of one layer on the RTL."""

import functools
import math
from dataclasses import dataclass, replace

from cotune.basis import Basis
from cotune.measuring.measure import StepMeasurement, Trial, measure_step, measure_within
from cotune.software_tuning.slices import Slicing, plan_slices, simulated_share
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sw.kernels import (
    Schedule,
    as_seen,
    generate,
    plan_of,
    rescaling_of,
    schedules,
)
from cotune_sw.kernels.schedule import Rescaling
from cotune_sw.layers import Layer, Step
from cotune_sw.operators import Operator, Shape

_SOFT_FLOAT_SLOWDOWN = 30


@dataclass(frozen=True)
class Timing:
    """One instance of a layer."""

    cycles: int
    instructions: int
    basis: Basis
    error_cycles: int = 0


@dataclass(frozen=True)
class Bench:
    """The layers of one identity on one system. Every run is checked, and stored.

    Runs are of a stand-in with seeded constants, so no figure depends on which layer, of which
    network, was met first. `name` is that of one such layer, for error messages.
    """

    name: str
    outline: Operator
    rescaling: Rescaling  # the cheapest that is exact for the layers' own constants
    core: CoreConfig
    memory: MemoryTiming

    @staticmethod
    def of(name: str, operator: Operator, core: CoreConfig, memory: MemoryTiming) -> "Bench":
        return Bench(name, as_seen(operator).outline(), rescaling_of(operator), core, memory)

    @property
    def identity(self) -> tuple[str, Rescaling]:
        return self.outline.identity, self.rescaling

    def schedules(self) -> list[Schedule]:
        """Those that suit every layer of this identity, the most promising first."""
        return [
            replace(it, rescaling=self.rescaling) if hasattr(it, "rescaling") else it  # type: ignore[call-arg]
            for it in schedules(self.outline, self.core)
        ]

    def rough_cycles(self, schedule: Schedule) -> float:
        """Without running anything."""
        is_soft = self.outline.dtype.is_floating and not self.core.has("f")
        return plan_of(self.outline, schedule).rough_cycles() * (
            _SOFT_FLOAT_SLOWDOWN if is_soft else 1
        )

    def timing_cycles(self, schedule: Schedule) -> float:
        """About how many cycles `time` simulates."""
        return self.rough_cycles(schedule) * simulated_share(self._slicing(schedule))

    def probe(self, schedule: Schedule, most_cycles: float = math.inf) -> float | None:
        """The layer's cycles from a single run: good for comparing schedules, not for reporting.

        None if they exceed `most_cycles`, at which the run is stopped.
        """
        shape = self._slicing(schedule).smallest
        part = plan_of(self.outline.cropped(shape).outline(), schedule).rough_cycles()
        scale = plan_of(self.outline, schedule).rough_cycles() / part
        if most_cycles == math.inf:
            return self.run(schedule, shape).cycles * scale
        if plan_of(self.outline, schedule).fewest_cycles() > most_cycles:
            return None
        measured = measure_within(self._trial(schedule, shape), math.ceil(most_cycles / scale))
        return measured.cycles * scale if measured else None

    def time(self, schedule: Schedule, error_bar: bool = True) -> Timing:
        """From a run of the whole layer, or of its slices if that is quicker."""
        slicing = self._slicing(schedule)
        run = functools.cache(functools.partial(self.run, schedule))
        return Timing(
            round(slicing.total(lambda shape: run(shape).cycles)),
            round(slicing.total(lambda shape: run(shape).instructions)),
            Basis.COMPOSED if slicing.is_whole else Basis.EXTRAPOLATED,
            slicing.error(lambda shape: run(shape).cycles) if error_bar else 0,
        )

    def run(self, schedule: Schedule, output_shape: Shape) -> StepMeasurement:
        """The layer, cropped to this output."""
        trial = self._trial(schedule, output_shape)
        return measure_step(trial.step, trial.kernel, trial.config, trial.timing)

    def _trial(self, schedule: Schedule, output_shape: Shape) -> Trial:
        operator = self.outline.cropped(output_shape).stand_in()
        layer = Layer.alone(self.name, operator)
        kernel = generate(operator, schedule)
        return Trial(Step((layer,)), kernel, SocConfig(self.core), self.memory)

    def _slicing(self, schedule: Schedule) -> Slicing:
        shape = self.outline.output_shape
        return plan_slices(
            shape, plan_of(self.outline, schedule).grains(), self.rough_cycles(schedule)
        )
