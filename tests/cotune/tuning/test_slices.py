import math

import pytest

from cotune.basis import Basis
from cotune.tuning.bench import Bench
from cotune.tuning.geometry import Geometry
from cotune.tuning.slices import plan_slices
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import CoreConfig
from cotune_sw.kernels import Naive
from cotune_sw.kernels.traits import Grain, grains
from cotune_sw.operators import Shape
from tests.operators import addition, convolution, dense, depthwise, pool, softmax
from tests.sw.kernels.rtl import ISAS

slow = pytest.mark.slow


def bench_of(operator):
    return Bench("layer", Geometry.of(operator), CoreConfig(ISAS[operator.dtype]), MemoryTiming())


def test_weights_recover_a_time_that_is_linear_along_each_axis():
    def cycles(shape):
        rows, columns, filters = shape
        return 900 + 70 * rows + math.ceil(rows / 4) * (columns + 3) * (5000 * filters + 11)

    shape = Shape(222, 5000, 512)
    slices = plan_slices(shape, [Grain(4, 8), Grain(1, 3), Grain(8, 8)], cycles(shape))
    assert len(slices) == 8
    assert sum(cycles(part) * weight for part, weight in slices) == cycles(shape)


def test_a_small_layer_is_simulated_whole():
    shape = Shape(8, 8, 8)
    assert plan_slices(shape, [Grain(1, 1)] * 3, 100_000) == [(shape, 1)]


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("shape", "filters", "kernel"),
    [
        ((224, 224, 64), 64, 3),
        ((56, 56, 256), 256, 3),
        ((14, 14, 512), 512, 3),
        ((1, 1, 25088), 512, 1),
    ],
)
def test_slices_of_billions_of_cycles_stay_small(shape, filters, kernel, dtype):
    bench = bench_of(convolution(shape, filters, kernel, dtype=dtype))
    whole = bench.geometry.output_shape
    for schedule in (Naive(), bench.schedules()[0]):
        cycles = bench.rough_cycles(schedule)
        slices = plan_slices(whole, grains(bench.outline, schedule), cycles)
        assert cycles * sum(math.prod(part) for part, _ in slices) / math.prod(whole) < 20e6


@pytest.mark.parametrize(
    ("operator", "is_naive"),
    [
        (convolution((18, 16, 16), 30, stride=(1, 2), activation="relu"), False),
        (convolution((17, 12, 8), 20), True),
        (convolution((200, 256, 1), 1, 5, dtype="float32"), False),
        pytest.param(convolution((30, 30, 24), 22), False, marks=slow),
        pytest.param(convolution((8, 8, 64), 96, dtype="float32"), False, marks=slow),
        pytest.param(convolution((8, 8, 64), 32, dtype="float32"), True, marks=slow),
        pytest.param(convolution((40, 40, 32), 48, 1), False, marks=slow),
        pytest.param(convolution((96, 96, 3), 8, 5, stride=2), False, marks=slow),
        pytest.param(depthwise((56, 56, 32), activation="relu6"), False, marks=slow),
        pytest.param(dense(4096, 300), False, marks=slow),
        pytest.param(
            pool("maxpool", (112, 112, 32), 3, stride=2, padding="same"), False, marks=slow
        ),
        pytest.param(addition((56, 56, 64)), False, marks=slow),
        pytest.param(softmax((64, 64, 21)), False, marks=slow),
    ],
)
def test_extrapolation_is_within_3_percent_of_a_whole_run(operator, is_naive):
    bench = bench_of(operator)
    schedule = Naive() if is_naive else bench.schedules()[0]
    timing, whole = bench.time(schedule), bench.run(schedule, bench.geometry.output_shape)
    assert timing.basis is Basis.EXTRAPOLATED
    assert timing.cycles == pytest.approx(whole.cycles, rel=0.03)
    assert timing.instructions == pytest.approx(whole.instructions, rel=0.03)
