"""Runs a whole network on the RTL without tuning it, which takes one compilation."""

from cotune.families import FAMILIES
from cotune.measuring.simulation import Program
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_sw.firmware import Task
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import Naive, generate, schedules
from cotune_sw.layers import Step
from cotune_sw.operators import DType

_TIMING = MemoryTiming()


def run_untuned(network, inputs, design="none", *, naive=False):
    """Outputs by name. Every step is checked against the reference on the way.

    A layer takes its most promising schedule. With a design, which must be int8 and name all its
    parameters, every layer that can runs on that, and convolutions must.
    """
    family, slot = None, None
    if design != "none":
        name, _, parameters = design.partition(":")
        family = FAMILIES[name]
        (slot,) = family.designs([], DType.INT8, "xc7", parameters)

    def task(layer):
        step = Step((layer,))
        if family and layer.operator.dtype is DType.INT8:
            try:
                best = family.estimates(slot, step, _TIMING)[0]
                return Task(step, family.kernel(slot, step, best.schedule))
            except Unsupported:
                if layer.operator.type in ("conv", "depthwise"):
                    raise
        schedule = Naive() if naive else next(iter(schedules(layer.operator)), Naive())
        return Task(step, generate(layer.operator, schedule))

    config = SocConfig(slot=slot) if slot else SocConfig(CoreConfig("rv32imf"))
    tasks = tuple(map(task, network.layers))
    program = Program(tasks, network.inputs, network.outputs, config, _TIMING)
    return {name: array[0] for name, array in program.run(inputs=inputs).outputs.items()}
