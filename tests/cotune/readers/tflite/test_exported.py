"""Models as TensorFlow's converter writes them from Keras 3, with an open batch."""

from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from tests.litert import ModelBuilder, run_litert, run_strictest
from tests.onnx_models import layer_types
from tests.untuned import run_untuned

FOLDER = Path(__file__).with_name("exported")
QUANTIZED = sorted({path.stem for path in FOLDER.glob("*.tflite")} - {"dynamic_range"})


@pytest.mark.parametrize("run", [run_reference, pytest.param(run_untuned, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", QUANTIZED)
def test_every_bit_matches(tmp_path, name, run):
    network = read_network(FOLDER / f"{name}.tflite")
    inputs = sample_inputs(network.inputs)
    ours = run(network, inputs)
    theirs = run_strictest(FOLDER / f"{name}.tflite", inputs.values(), tmp_path)
    for tensor, expected in zip(network.outputs, theirs, strict=True):
        np.testing.assert_array_equal(ours[tensor.name][None], expected, strict=True)
        assert len(np.unique(expected)) > 2


@pytest.mark.parametrize("name", ["dilated_1d", "dilated_2d"])
def test_a_dilation_needs_no_copies(name):
    network = read_network(FOLDER / f"{name}.tflite")
    dilations = {it.operator.window.dilation for it in network.layers if it.operator.macs}
    assert len(dilations - {(1, 1)}) == 2
    assert not {"pad", "slice", "transpose"} & {*layer_types(network)}


def test_int8_weights_between_float32_tensors_count_as_their_real_values(tmp_path):
    model = ModelBuilder.load(FOLDER / "dynamic_range.tflite")
    quantized = [it for it in model.graph.tensors if it.type == schema.TensorType.INT8]
    for tensor in quantized:
        buffer, axis = model.model.buffers[tensor.buffer], tensor.quantization.quantizedDimension
        whole = np.moveaxis(buffer.data.view(np.int8).reshape(tensor.shape), axis, -1)
        buffer.data = np.moveaxis(whole * tensor.quantization.scale, -1, axis).ravel().view("u1")
        tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    network = read_network(FOLDER / "dynamic_range.tflite")
    inputs = sample_inputs(network.inputs)
    (expected,) = run_litert(model.save(tmp_path), inputs.values(), list(model.graph.outputs))
    ours = run_reference(network, inputs)[network.outputs[0].name]
    np.testing.assert_allclose(ours, expected[0], atol=1e-5)
    assert len(quantized) == 4
