"""Times the schedules of one layer on the RTL."""

import functools
import math
from dataclasses import dataclass, replace

from cotune.basis import Basis
from cotune.measuring.measure import StepMeasurement, Trial, measure_step, measure_within
from cotune.software_tuning.geometry import Geometry
from cotune.software_tuning.slices import Slicing, plan_slices, simulated_share
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sw.kernels import Naive, Pooled, Schedule, Streamed, generate, schedules
from cotune_sw.kernels.traits import fewest_cycles, grains, rough_cycles
from cotune_sw.layers import Layer, Step, Tensor
from cotune_sw.operators import Add, DType, Operator, Shape, Standalone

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
    """One geometry on one system. Every run is checked against the reference, and stored.

    `name` is that of a layer with this geometry, for error messages.
    """

    name: str
    geometry: Geometry
    core: CoreConfig
    memory: MemoryTiming

    @property
    def outline(self) -> Operator:
        return self.geometry.outline()

    def schedules(self) -> list[Schedule]:
        """Those that suit every layer of this geometry, the most promising first."""
        return [
            it
            if isinstance(it, Naive | Pooled | Streamed)
            else replace(it, rescaling=self.geometry.rescaling)
            for it in schedules(self.outline, self.core)
        ]

    def rough_cycles(self, schedule: Schedule) -> float:
        """Without running anything."""
        is_soft = self.geometry.dtype is DType.FLOAT32 and not self.core.has_floats
        return rough_cycles(self.outline, schedule) * (_SOFT_FLOAT_SLOWDOWN if is_soft else 1)

    def timing_cycles(self, schedule: Schedule) -> float:
        """About how many cycles `time` simulates."""
        return self.rough_cycles(schedule) * simulated_share(self._slicing(schedule))

    def probe(self, schedule: Schedule, most_cycles: float = math.inf) -> float | None:
        """The layer's cycles from a single run: good for comparing schedules, not for reporting.

        None if they exceed `most_cycles`, at which the run is stopped.
        """
        shape = self._slicing(schedule).smallest
        part = rough_cycles(self.geometry.cropped(shape).outline(), schedule)
        scale = rough_cycles(self.outline, schedule) / part
        if most_cycles == math.inf:
            return self.run(schedule, shape).cycles * scale
        if fewest_cycles(self.outline, schedule) > most_cycles:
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
        operator = self.geometry.cropped(output_shape).stand_in()
        forms: list[tuple[tuple[int, ...], DType]]
        if isinstance(operator, Standalone):
            forms = [((size,), dtype) for dtype, size in (*operator.inputs, operator.output)]
        else:
            forms = [(operator.input_shape, operator.dtype)] * (1 + isinstance(operator, Add))
            forms.append((output_shape, operator.dtype))
        inputs = tuple(Tensor(f"input{index}", *form) for index, form in enumerate(forms[:-1]))
        layer = Layer(self.name, operator, inputs, Tensor("output", *forms[-1]))
        kernel = generate(operator, schedule)
        return Trial(Step((layer,)), kernel, SocConfig(self.core), self.memory)

    def _slicing(self, schedule: Schedule) -> Slicing:
        shape = self.geometry.output_shape
        return plan_slices(shape, grains(self.outline, schedule), self.rough_cycles(schedule))
