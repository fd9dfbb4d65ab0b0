"""The MLPerf Tiny models, against TensorFlow Lite Micro's published outputs and against LiteRT."""

import json

import numpy as np
import pytest

from cotune.inspection import inspect
from cotune.readers import read_network
from cotune.reference import run_reference, sample_inputs
from tests.litert import assert_matches_litert, run_litert

MACS = {
    "resnet8_int8": 12_501_632,
    "resnet8_float32": 12_501_632,
    "kws_dscnn_int8": 2_656_768,
    "vww_mobilenet_int8": 7_489_664,
    "anomaly_ae_int8": 264_192,
}
DIGESTS = {
    "output": lambda output: output.tolist(),
    "output[1]-output[0]": lambda output: output[1] - output[0],
    "xor32": lambda output: (
        np.bitwise_xor.reduce(output << 8 * (np.arange(output.size) % 4)) % 2**32
    ),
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
