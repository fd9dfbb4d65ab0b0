"""The reference against SciPy and exact integers, and the power of its check."""

import tracemalloc
from dataclasses import replace
from fractions import Fraction
from math import floor

import numpy as np
import pytest
from scipy.signal import correlate

from cotune_sw.fixed_point import apply_rescale, make_rescale, quantize_multiplier, softmax_int8
from cotune_sw.reference import disagreement, evaluate, evaluate_step
from tests import operators as make


def test_multipliers():
    assert quantize_multiplier(0.75) == (3 << 29, 0)
    assert quantize_multiplier(1 - 2**-40) == (1 << 30, 1)
    assert quantize_multiplier(2**-40) == quantize_multiplier(0) == (0, 0)


def test_rescale_rounds_up_and_then_away_from_zero():
    factors, values, half = [0.5, 0.25, 0.0371, 3.3, 1e-3], range(-700, 700), Fraction(1, 2)
    results = apply_rescale(np.array(values)[:, None], make_rescale(factors))
    for factor, column in zip(factors, results.T, strict=True):
        multiplier, shift = quantize_multiplier(factor)
        for value, result in zip(values, column, strict=True):
            high = floor(Fraction(value * multiplier << max(shift, 0), 2**31) + half)
            assert result == np.sign(high) * floor(Fraction(abs(high), 2 ** max(-shift, 0)) + half)


@pytest.mark.parametrize("channels", [600, 5000])
def test_softmax_of_many_equal_values_rounds_to_nothing(channels):
    assert (softmax_int8(np.zeros(channels, np.int8), 0.1) == -128).all()


@pytest.mark.parametrize("block_elements", [50, 2**21])
def test_convolution_with_padding_per_side(monkeypatch, block_elements):
    monkeypatch.setattr("cotune_sw.operators.convolution._BLOCK_ELEMENTS", block_elements)
    operator = make.convolution((7, 9, 4), 6, (2, 3), stride=(1, 2), padding=(3, 0, 1, 4), groups=2)
    (image,) = make.inputs(make.step(operator))
    padded = np.pad(image.astype(int) - operator.input_zero_point, ((3, 0), (1, 4), (0, 0)))
    sums = [
        correlate(np.split(padded, 2, axis=2)[index // 3], weights.astype(int), "valid", "direct")
        for index, weights in enumerate(operator.weights)
    ]
    scaled = apply_rescale(np.concatenate(sums, axis=2)[:, ::2] + operator.bias, operator.rescale)
    expected = np.clip(scaled + operator.output_zero_point, -128, 127)
    np.testing.assert_array_equal(evaluate(operator, image), expected)


def test_a_large_layer_needs_little_memory():
    step = make.step(make.convolution((224, 224, 64), 64))
    inputs = make.inputs(step)
    tracemalloc.start()
    evaluate_step(step, *inputs)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 100e6


@pytest.mark.parametrize("swap_add", [False, True])
def test_a_step_chains_its_layers_and_one_wrong_bit_fails(swap_add):
    step = make.step(
        make.depthwise((5, 6, 3), multiplier=2), add=True, lookup=True, swap_add=swap_add
    )
    head, add, lookup = (layer.operator for layer in step.layers)
    image, residual = inputs = make.inputs(step)
    operands = [evaluate(head, image), residual]
    output = evaluate(lookup, evaluate(add, *(operands[::-1] if swap_add else operands)))
    assert not disagreement(step, inputs, output)
    output[1, 2, 3] ^= 1
    assert "1 of 180 values differ from the reference; the first, at [1, 2, 3]" in disagreement(
        step, inputs, output
    )
    assert "not 180 int8" in disagreement(step, inputs, output.astype(np.int16))


@pytest.mark.parametrize("features", [1, 9, 81, 4608, 25088])
def test_the_float_bound_passes_any_order_and_fails_one_lost_tap(features):
    operator = make.dense(features, 64, dtype="float32")
    step = make.step(operator, add=True)
    image, residual = inputs = make.inputs(step)
    products = operator.weights.reshape(64, -1) * image.ravel()
    for ordered in (products, products[:, ::-1]):
        total = np.cumsum(ordered, axis=1)[:, -1] + operator.bias
        assert not disagreement(step, inputs, total + residual.ravel())
    typical = np.argsort(np.abs(image.ravel()))[features * 3 // 4]
    assert disagreement(step, inputs, total - products[:, typical] + residual.ravel())


@pytest.mark.parametrize(
    "operator",
    [
        make.pool("avgpool", (6, 6, 2), 3, dtype="float32"),
        make.pool("maxpool", (6, 6, 2), 3, dtype="float32"),
        make.softmax((1, 2, 10), dtype="float32"),
        make.addition((2, 2, 2), dtype="float32"),
    ],
    ids=lambda operator: operator.type,
)
def test_the_float_bound_is_tight_for_other_operators(operator):
    step = make.step(operator)
    inputs = make.inputs(step)
    assert disagreement(step, inputs, evaluate_step(step, *inputs) * np.float32(1 + 2e-5))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_nan_and_infinity_must_be_in_the_same_places(special):
    operator = make.convolution((6, 6, 1), 1, dtype="float32")
    step = make.step(replace(operator, weights=np.abs(operator.weights)))
    inputs = make.inputs(step)
    inputs[0][0, 0] = special
    output = evaluate_step(step, *inputs)
    assert np.count_nonzero(~np.isfinite(output)) == 4
    assert not disagreement(step, inputs, output)
    for place, value in [((0, 0), 1e38), ((0, 0), -np.inf), ((5, 5), special)]:
        wrong = output.copy()
        wrong[place] = value
        assert disagreement(step, inputs, wrong)
