"""int8 sums that would wrap around in 32 bits, against Python's unbounded integers."""

import numpy as np
import pytest

from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from tests.cotune.readers.tflite.models import VALID, convolve, plain, pool, refusal
from tests.litert import ModelBuilder, run_micro
from tests.onnx_models import layer_types
from tests.untuned import run_untuned


def dense(folder, weights, bias, zero_point, output_scale):
    model = ModelBuilder()
    source = model.input([1, weights.shape[1]], 1.0, zero_point)
    inputs = [source, model.constant(np.int8(weights), 1.0), model.constant(np.int32(bias), 1.0)]
    output = model.tensor([1, len(weights)], output_scale, 0)
    model.operator("FULLY_CONNECTED", inputs, output, "FullyConnectedOptions")
    return read_network(model.save(folder))


@pytest.mark.parametrize(
    ("taps", "bias", "zero_point", "output_scale", "type"),
    [
        (70_000, 0, -128, 2.0**25, "wide_dense"),
        (70_000, 0, 0, 2.0**25, "dense"),
        (5000, 2**31 - 2**27, -128, 2.0**25, "wide_dense"),
        (600, 0, 3, 2.0**-8, "wide_dense"),  # only the rescaling would wrap
        (8, 2**31 - 1, 0, 2.0**20, "dense"),  # the bias alone decides
    ],
)
def test_dense(tmp_path, taps, bias, zero_point, output_scale, type):
    weights = np.array([[127], [-127]]).repeat(taps, axis=1)
    network = dense(tmp_path, weights, [bias, -bias], zero_point, output_scale)
    assert layer_types(network) == [type]
    for value, run in ((127, run_reference), (-128, run_reference), (127, run_untuned)):
        if run is run_reference or taps == 70_000 or type == "wide_dense":
            inputs = {network.inputs[0].name: np.full(taps, value, np.int8)}
            total = round((bias + taps * 127 * (value - zero_point)) / output_scale)
            expected = np.clip([total, -total], -128, 127)
            np.testing.assert_array_equal(run(network, inputs)[network.outputs[0].name], expected)


def test_sums_that_do_not_wrap_keep_their_bits(tmp_path):
    model = ModelBuilder()
    convolve(model, model.input([1, 5, 6, 4], 0.05, 2), 6, (3, 2), (2, 1), (1, 2), groups=2)
    _, weights, bias = model.graph.operators[0].inputs
    # One filter could pass the limit, but does not on this input.
    buffer = model.model.buffers[model.graph.tensors[bias].buffer]
    buffer.data = np.int32([2**31 - 30_000, 5, -7, 300, -900, 0]).view(np.uint8)
    model.graph.tensors[weights].quantization.scale[0] = 100.5 / (2**31 - 30_000)
    model.graph.tensors[-3].quantization.zeroPoint = [0]
    network = read_network(path := model.save(tmp_path))
    inputs = {name: it // 8 for name, it in sample_inputs(network.inputs).items()}
    (expected,) = run_micro(path, inputs.values())
    assert layer_types(network) == ["wide_conv"] and len(np.unique(expected)) > 15
    np.testing.assert_array_equal(
        run_untuned(network, inputs)[network.outputs[0].name], expected[0]
    )


def test_a_mean_of_millions(tmp_path):
    model = ModelBuilder()
    source = model.input([1, 3000, 3000, 1], 1.0, -128)
    plain("MEAN", [1, 1], [1, 2], options="ReducerOptions")(model, source)
    network = read_network(model.save(tmp_path))
    inputs = {network.inputs[0].name: np.full((3000, 3000), 120, np.int8)}
    assert run_reference(network, inputs)[network.outputs[0].name].tolist() == [120]


def test_an_average_pool_of_millions_is_refused(tmp_path):
    model = ModelBuilder()
    pool(model, "AVERAGE_POOL_2D", model.input([1, 2900, 2900, 1]), (2900, 2900), (1, 1), VALID)
    assert "may not fit in 32 bits" in refusal(model, tmp_path)


@pytest.mark.parametrize("run", [run_reference, run_untuned])
def test_a_log_softmax_of_thousands(tmp_path, run):
    model = ModelBuilder()
    source = model.input([1, 20_000])
    model.operator("LOG_SOFTMAX", [source], model.tensor([1, 20_000], 1 / 16, 127))
    network = read_network(model.save(tmp_path))
    result = run(network, {network.inputs[0].name: np.zeros(20_000, np.int8)})
    assert set(result[network.outputs[0].name].tolist()) == {127 - round(16 * np.log(20_000))}
