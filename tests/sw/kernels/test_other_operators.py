from dataclasses import replace

import numpy as np
import pytest

from cotune_sw.kernels import Naive, Pooled, Unrolled, schedules
from cotune_sw.operators import Pair
from tests.operators import addition, pool, reshape, softmax, table_lookup
from tests.sw.kernels.rtl import run

DTYPES = ("int8", "float32")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("type", ["maxpool", "avgpool"])
def test_pools_leave_padding_out(type, dtype):
    operator = pool(type, (7, 9, 5), (4, 3), stride=(2, 4), padding=(2, 1, 1, 2), dtype=dtype)
    operator = replace(operator, window=replace(operator.window, dilation=Pair(1, 2)))
    run(operator, [Naive(), Pooled(2), Pooled(5)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("type", ["maxpool", "avgpool"])
def test_unrolled_pools_clamp(type, dtype):
    operator = pool(type, (5, 7, 19), 2, activation="relu6", dtype=dtype)
    run(operator, [Naive(), schedules(operator)[0], Pooled(3, "window")], count=2)


def test_a_maximum_keeps_a_nan():
    image = np.random.default_rng(0).standard_normal((4, 4, 3), np.float32)
    image[0, 0, 0], image[3, 3, 1], image[2, 1, 2] = np.nan, np.nan, np.inf
    operator = pool("maxpool", (4, 4, 3), dtype="float32")
    for output in run(operator, [Naive(), Pooled(2), Pooled(3, "window")], image).outputs.values():
        assert np.isnan(output).sum() == 2


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("activation", [None, "relu", "relu6"])
def test_add(activation, dtype):
    operator = addition((7, 11, 13), activation=activation, dtype=dtype)
    run(operator, [Naive(), Unrolled(3), schedules(operator)[0]], count=2)


def test_lookup_reaches_every_entry():
    values = np.arange(257).astype(np.int8)
    run(table_lookup((1, 1, 257)), [Naive(), Unrolled(1), Unrolled(16)], values)


@pytest.mark.parametrize(("size", "dtype"), [(1, "int8"), (18, "int8"), (9, "float32")])
def test_reshape_copies(size, dtype):
    """The firmware makes an alias of a reshape, so its kernel runs here under another operator."""
    copy = reshape((1, 1, size), dtype=dtype)
    identity = pool("maxpool", (1, 1, size), 1, dtype=dtype)
    run(identity, [Naive(), Unrolled(4)], count=3, generate_for=copy)


@pytest.mark.parametrize(
    ("channels", "scale"),
    [(1, 0.1), (2, 2.0), (10, 0.17), (12, 0.01), (600, 0.0001), (5000, 0.00001)],
)
def test_int8_softmax_is_bit_exact(channels, scale):
    operator = softmax((max(2000 // channels, 1), 1, channels), input_scale=scale)
    run(operator, [Naive(), Unrolled(4)])


def test_int8_softmax_of_ten_classes_takes_under_a_thousand_cycles_from_reset():
    operator = softmax((1, 1, 10), input_scale=0.17)
    assert run(operator, schedules(operator)[:1]).total.cycles < 1000


def test_float32_softmax_with_extreme_inputs():
    rows = [[0, -86, -88, -np.inf], [1e30, -1e30, 0, 1], [np.nan, 0, 1, 2], [np.inf, 0, 1, 2]]
    operator = softmax((4, 1, 4), input_scale=1.0, dtype="float32")
    run(operator, [Naive(), Unrolled(1)], np.float32(rows))
    run(softmax((9, 1, 33), input_scale=2.5, dtype="float32"), [Naive(), Unrolled(4)])


def test_float32_exp_is_within_two_units_in_the_last_place():
    """Beside a 0, an input below -17 leaves the sum at 1, so the output is its exponential."""
    exponents = np.linspace(-87, -17, 3000, dtype=np.float32)
    image = np.stack([np.zeros_like(exponents), exponents], axis=-1)
    result = run(softmax((3000, 1, 2), dtype="float32"), [Unrolled(1)], image)
    (output,) = result.outputs.values()
    exact = np.exp(exponents.astype(np.float64))
    assert np.all(np.abs(output.reshape(-1, 2)[:, 1] - exact) <= 2 * np.spacing(np.float32(exact)))
