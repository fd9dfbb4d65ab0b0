"""Public models, against their published outputs, LiteRT and onnxruntime."""

import json

import numpy as np
import onnx
import pytest

from cotune.commands.inspect import inspect
from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from cotune_sw.reference import evaluate
from tests.cotune.readers.public_models import DIGESTS
from tests.litert import assert_matches_litert, run_litert
from tests.onnx_models import assert_matches_onnxruntime, run_onnxruntime

MACS = {
    "resnet8_int8": 12_501_632,
    "resnet8_float32": 12_501_632,
    "kws_dscnn_int8": 2_656_768,
    "vww_mobilenet_int8": 7_489_664,
    "anomaly_ae_int8": 264_192,
}
OTHER_MACS = {
    "mnist8_zoo.onnx": 786_560,
    "micro_kws_qdq.onnx": 5_709_472,
    "mnist_pytorch.onnx": 2_756_960,
    "yolov3-tiny.cfg": 2_782_480_896,
    "yolov1.cfg": 20_210_729_728,
    "vgg-16.cfg": 15_470_264_320,
    "cifar_small.cfg": 4_923_520,
}


def test_all_published_outputs_match(models):
    checked = 0
    for name, published in json.loads((models / "samples/expected.json").read_text()).items():
        network = read_network(models / f"{name}.tflite")
        (source,), (output,) = network.inputs, network.outputs
        for sample, expected in published["expected"].items():
            values = np.fromfile(models / "samples" / name / sample, np.int8, source.size_bytes)
            result = run_reference(network, {source.name: values})[output.name].astype(np.int64)
            assert DIGESTS[published["kind"]](result) == expected, sample
            checked += 1
    assert checked == 32


@pytest.mark.parametrize("name", MACS)
def test_macs_and_every_tensor(models, name):
    assert inspect(models / f"{name}.tflite").macs == MACS[name]
    assert_matches_litert(models / f"{name}.tflite")


def test_float_resnet_end_to_end(models):
    path = models / "resnet8_float32.tflite"
    network = read_network(path)
    image = 128 + 40 * sample_inputs(network.inputs)[network.inputs[0].name]
    ours = run_reference(network, {network.inputs[0].name: image})[network.outputs[0].name]
    assert np.abs(ours - run_litert(path, [image])[-1]).max() < 1e-4


@pytest.mark.parametrize("dtype", [None, "int8"])
@pytest.mark.parametrize("name", OTHER_MACS)
def test_macs_of_onnx_and_darknet_models(models, name, dtype):
    assert inspect(models / name, dtype).macs == OTHER_MACS[name]


def test_float_onnx_models(models):
    assert_matches_onnxruntime(models / "mnist_pytorch.onnx")
    network = assert_matches_onnxruntime(models / "mnist8_zoo.onnx")
    for number in range(3):
        files = (models / f"samples/mnist8_zoo/{it}_{number}.pb" for it in ("input", "output"))
        image, expected = (onnx.numpy_helper.to_array(onnx.load_tensor(it)) for it in files)
        ours = run_reference(network, {network.inputs[0].name: image})[network.outputs[0].name]
        assert np.abs(ours - expected).max() < 1e-5 * np.abs(expected).max()


def test_each_layer_of_a_qdq_model_is_within_a_step_on_onnxruntimes_own_inputs(models, tmp_path):
    model = onnx.load(path := models / "micro_kws_qdq.onnx")
    names = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, tmp_path / "open.onnx")
    network, features = read_network(path), 16 * np.random.default_rng(0).random(1960, np.float32)
    theirs = run_onnxruntime(tmp_path / "open.onnx", {network.inputs[0].name: features})
    # Two of them follow a transpose and a reshape. Images become NHWC.
    expected = iter(np.moveaxis(theirs[name], 1, -1) for name in names[:7] + names[9:])
    values = {network.inputs[0]: features}
    for layer in network.layers:
        ours = values[layer.output] = evaluate(layer.operator, *map(values.get, layer.inputs))
        # A softmax is compared after the layer that takes it to the model's steps.
        if ours.dtype == np.int8 and layer.operator.type not in ("reshape", "softmax"):
            values[layer.output] = next(expected).reshape(ours.shape)
            assert np.abs(ours.astype(int) - values[layer.output]).max() <= 1, layer.name
    assert next(expected, None) is None
