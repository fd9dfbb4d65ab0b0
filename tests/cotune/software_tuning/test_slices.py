import math

import pytest

from cotune.basis import Basis
from cotune.software_tuning.search import quickly_timed
from cotune.software_tuning.slices import UNSEEN_SHARE, Slicing, plan_slices
from cotune_sw.kernels import Naive
from cotune_sw.kernels.plan import Grain
from cotune_sw.operators import Shape
from tests.cotune.software_tuning.benches import bench_of
from tests.operators import addition, convolution, dense, depthwise, pool, softmax

slow = pytest.mark.slow


def test_weights_recover_a_time_that_is_linear_along_each_axis():
    def cycles(shape):
        rows, columns, filters = shape
        return 900 + 70 * rows + math.ceil(rows / 4) * (columns + 3) * (5000 * filters + 11)

    shape = Shape(222, 5000, 512)
    slicing = plan_slices(shape, [Grain(4, 8), Grain(1, 3), Grain(8, 8)], cycles(shape))
    assert (len(slicing.slices), len(slicing.shapes)) == (8, 9)
    assert slicing.total(cycles) == cycles(shape)
    assert slicing.error(cycles) == round(UNSEEN_SHARE * cycles(shape))


def test_the_error_bar_covers_a_slope_that_changes_after_the_second_slice():
    def cycles(shape):
        return 1000 * shape.height + 300 * max(shape.height - 2, 0)

    slicing = Slicing(Shape(100, 1, 1), Shape(1, 1, 1), gaps=(1, 0, 0))
    missed = cycles(slicing.whole) - slicing.total(cycles)
    assert 29_000 < missed <= slicing.error(cycles) < 1.1 * missed


def test_a_small_layer_is_simulated_whole():
    shape = Shape(8, 8, 8)
    assert plan_slices(shape, [Grain(1, 1)] * 3, 100_000).slices == [(shape, 1)]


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
    for schedule in (Naive(), quickly_timed(bench)[0]):
        assert bench.timing_cycles(schedule) < 20e6


@pytest.mark.parametrize(
    ("operator", "is_naive"),
    [
        (convolution((90, 16, 16), 30, stride=(1, 2), activation="relu"), False),
        (convolution((17, 12, 8), 20), True),
        (convolution((320, 256, 1), 1, 5, dtype="float32"), False),
        pytest.param(convolution((62, 30, 24), 22), False, marks=slow),
        pytest.param(convolution((8, 8, 64), 96, dtype="float32"), False, marks=slow),
        pytest.param(convolution((8, 8, 64), 32, dtype="float32"), True, marks=slow),
        pytest.param(convolution((40, 40, 32), 48, 1), False, marks=slow),
        pytest.param(convolution((192, 96, 3), 8, 5, stride=2), False, marks=slow),
        pytest.param(depthwise((160, 56, 32), activation="relu6"), False, marks=slow),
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
    timing, whole = bench.time(schedule), bench.run(schedule, bench.outline.output_shape)
    assert timing.basis is Basis.EXTRAPOLATED
    assert timing.cycles == pytest.approx(whole.cycles, rel=0.03)
    assert abs(timing.cycles - whole.cycles) <= timing.error_cycles
    assert timing.instructions == pytest.approx(whole.instructions, rel=0.03)
