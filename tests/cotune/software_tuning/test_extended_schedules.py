"""The tuner picks a schedule on slices of a stand-in, and it must then suit the real layer."""

from dataclasses import replace

import numpy as np
import pytest

from cotune.basis import Basis
from cotune.software_tuning.bench import Bench
from cotune_hw.bus import MemoryTiming
from cotune_sw.kernels import generate, plan_of
from tests import operators
from tests.hw.core.programs import FLOAT_VECTOR, STREAMS, VECTOR
from tests.hw.slot_bench import random_step
from tests.sw.kernels import rtl

CORES = [(VECTOR, "int8"), (FLOAT_VECTOR, "float32"), (STREAMS, "float32")]
each_core = pytest.mark.parametrize(("core", "dtype"), CORES, ids=[it.isa for it, _ in CORES])


def benches(core, dtype, count, seed=0, **sizes):
    random = np.random.default_rng(seed)
    for _ in range(count):
        operator = random_step(random, dtype=dtype, **sizes).head.operator
        bench = Bench.of("layer", operator, core, MemoryTiming())
        yield operator, bench, [it for it in bench.schedules() if it.extension]


@each_core
def test_every_schedule_suits_the_layer_and_each_of_its_slices(core, dtype):
    checked = 0
    for operator, bench, schedules in benches(core, dtype, 30, side=150, channels=100):
        for schedule in schedules[::4]:
            assert generate(operator, schedule).source
            if core.has("zve32x"):
                assert plan_of(operator, replace(schedule, rescaling="general"))
            for shape in bench._slicing(schedule).shapes:
                checked += (
                    plan_of(bench.outline.cropped(shape).outline(), schedule).rough_cycles() > 0
                )
    assert checked > 100


@each_core
def test_random_layers_on_the_rtl(core, dtype):
    layers = [it for it in benches(core, dtype, 12, side=12, channels=20) if it[2]]
    assert len(layers) > 8
    for operator, _, schedules in layers:
        rtl.run(operator, {schedules[0], schedules[-1]}, isa=core.isa)


@pytest.mark.slow
@each_core
def test_slices_are_within_3_percent_of_a_whole_run(core, dtype):
    layers = [
        operators.convolution((400, 24, 4 if core.has("xssr") else 16), 16, dtype=dtype),
        operators.depthwise((800, 40, 24), dtype=dtype),
    ]
    for operator in layers:
        bench = Bench.of("layer", operator, core, MemoryTiming())
        schedule = bench.schedules()[0]
        sliced, whole = bench.time(schedule), bench.run(schedule, operator.output_shape).cycles
        assert schedule.extension and sliced.basis is Basis.EXTRAPOLATED
        assert abs(sliced.cycles - whole) <= min(sliced.error_cycles, 0.03 * whole)
