import numpy as np
import pytest

from cotune.graph.nodes import UNBOUNDED
from cotune.graph.quantizer.histogram import Histogram
from cotune_sw.operators import Clamp


def best(samples, effect=np.asarray, bounds=UNBOUNDED):
    histogram = Histogram()
    for sample in np.float32(samples):
        histogram.add(sample)
    return histogram.best_range(effect, 1, bounds)


def squared_error(values, low, high):
    step = (high - low) / 255
    return np.square(np.clip(np.rint(values / step) * step, low, high) - values).mean()


def test_a_heavy_tail_is_cut_where_a_search_by_real_rounding_cuts_it():
    values = np.random.default_rng(0).exponential(size=(40, 50_000))
    low, high = best(values)
    least = min(squared_error(values, 0, it) for it in np.linspace(6, values.max(), 12))
    assert low == 0 and squared_error(values, 0, high) < 1.05 * least
    assert high < 0.9 * values.max()


def test_eight_bit_pixels_keep_their_exact_range():
    assert best(np.random.default_rng(0).integers(0, 256, (20, 5000)) / 255) == (0, 1)


def test_a_sigmoid_needs_only_the_middle_of_its_input():
    values = np.random.default_rng(0).normal(0, 30, (20, 1000))
    low, high = best(values, lambda x: 1 / (1 + np.exp(-x)))
    assert -10 < low < -4 and 4 < high < 10


def test_a_few_short_samples_leave_room_up_to_the_clamp():
    values = np.abs(np.random.default_rng(0).normal(size=(5, 10)))
    assert best(values).high > 1.1 * values.max()
    assert best(values, bounds=Clamp(0, values.max())).high == pytest.approx(values.max())


@pytest.mark.parametrize("size", [1e-12, 1, 1e30])
def test_the_order_and_the_size_of_samples_do_not_matter(size):
    values = np.random.default_rng(0).normal(size=(12, 999)) * np.geomspace(1, 40, 12)[:, None]
    assert best(values * size) == best(values[::-1] * size)
    assert best(values * size) == pytest.approx(np.multiply(best(values), size), rel=0.1)
