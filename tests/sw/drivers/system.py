"""Runs one step's C driver on the whole system."""

import numpy as np

from cotune.families import FAMILIES
from cotune.measuring.measure import measure_step
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_sims.bench import run_soc
from cotune_sims.device import SimulatedDevice
from cotune_sw.firmware import build_firmware
from cotune_sw.reference import disagreement
from tests import operators

TIMING = MemoryTiming()


def _drive(design, step, timing, schedule=None):
    family = FAMILIES[str(design).partition(":")[0]]
    best = family.estimates(design, step, timing)[0]
    return family.kernel(design, step, schedule or best.schedule), best.cycles


def measure(design, step, timing=TIMING, schedule=None):
    """The measurement, which checks the output, and the model's cycles for its best schedule."""
    kernel, cycles = _drive(design, step, timing, schedule)
    expected = None if schedule else cycles
    return measure_step(step, kernel, SocConfig(slot=design), timing, expected), cycles


def compare_cocotb_with_harness(design, step):
    kernel, _ = _drive(design, step, TIMING)
    firmware = build_firmware([(step, kernel)], step.inputs, [step.output], "rv32im")
    layout, values = firmware.layout, operators.inputs(step)
    segments = list(firmware.segments)
    for tensor, array in zip(step.inputs, values, strict=True):
        segments.append((layout.tensors[tensor.name], array.tobytes()))
    config, options = SocConfig(slot=design), {"log_address": layout.log_address}
    with SimulatedDevice(config, TIMING, firmware.size_bytes) as device:
        for segment in segments:
            device.write(*segment)
        execution = device.execute(layout.entry, cycle_limit=10_000, **options)
    result = run_soc(
        config, segments, entry=layout.entry, memory_bytes=firmware.size_bytes, **options
    )
    assert result.execution == execution
    output = result.memory[layout.tensors[step.output.name] :][: step.output.size_bytes]
    assert not disagreement(step, values, np.frombuffer(output, np.int8))
