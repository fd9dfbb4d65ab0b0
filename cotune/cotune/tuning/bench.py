"""Times the schedules of one layer on the RTL."""

from dataclasses import dataclass, replace

from cotune.basis import Basis
from cotune.measure import StepMeasurement, measure_step
from cotune.tuning.geometry import Geometry
from cotune.tuning.slices import Slice, plan_slices
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sw.kernels import Naive, Pooled, Schedule, generate, schedules
from cotune_sw.kernels.traits import grains, rough_cycles
from cotune_sw.layers import Layer, Step, Tensor
from cotune_sw.operators import Add, DType, Operator, Shape, Standalone

_SOFT_FLOAT_SLOWDOWN = 30


@dataclass(frozen=True)
class Timing:
    """One instance of a layer."""

    cycles: int
    instructions: int
    basis: Basis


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
            it if isinstance(it, Naive | Pooled) else replace(it, rescaling=self.geometry.rescaling)
            for it in schedules(self.outline)
        ]

    def rough_cycles(self, schedule: Schedule) -> float:
        """Without running anything."""
        has_fpu = "f" in self.core.isa.partition("_")[0]
        is_soft = self.geometry.dtype is DType.FLOAT32 and not has_fpu
        return rough_cycles(self.outline, schedule) * (_SOFT_FLOAT_SLOWDOWN if is_soft else 1)

    def probe(self, schedule: Schedule) -> float:
        """The layer's cycles from a single run: good for comparing schedules, not for reporting."""
        shape = self._slices(schedule)[0].output_shape
        part = rough_cycles(self.geometry.cropped(shape).outline(), schedule)
        return self.run(schedule, shape).cycles * rough_cycles(self.outline, schedule) / part

    def time(self, schedule: Schedule) -> Timing:
        """From a run of the whole layer, or of its slices if that is quicker."""
        slices = self._slices(schedule)
        runs = [(self.run(schedule, shape), weight) for shape, weight in slices]
        return Timing(
            round(sum(run.cycles * weight for run, weight in runs)),
            round(sum(run.instructions * weight for run, weight in runs)),
            Basis.EXTRAPOLATED if len(slices) > 1 else Basis.COMPOSED,
        )

    def run(self, schedule: Schedule, output_shape: Shape) -> StepMeasurement:
        """The layer, cropped to this output."""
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
        return measure_step(Step((layer,)), kernel, SocConfig(self.core), self.memory)

    def _slices(self, schedule: Schedule) -> list[Slice]:
        shape = self.geometry.output_shape
        return plan_slices(shape, grains(self.outline, schedule), self.rough_cycles(schedule))
