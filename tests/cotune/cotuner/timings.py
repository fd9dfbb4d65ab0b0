"""Times one step on an accelerator, whole or in slices."""

from cotune.cotuner.step_timing import plan_timing, settle
from cotune.families import FAMILIES
from cotune.measuring.measure import measure_steps
from cotune.workers.executor import Executor
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from tests.sw.drivers.stencil.designs import DESIGN as STENCIL_DESIGN

STENCIL = str(STENCIL_DESIGN)


def timing_of(design, step, whole_step_cycles):
    name, _, parameters = design.partition(":")
    family, dtype = FAMILIES[name], step.head.operator.dtype
    slot = next(iter(family.designs([step], dtype, "xc7", parameters)))
    estimate = family.estimates(slot, step, MemoryTiming())[0]
    config = SocConfig(CoreConfig(), slot)
    return plan_timing(family, slot, config, MemoryTiming(), step, estimate, whole_step_cycles)


def price_of(timing):
    settled, results = settle([timing], lambda trials: measure_steps(trials, Executor(1)))
    return settled[timing].price(results)
