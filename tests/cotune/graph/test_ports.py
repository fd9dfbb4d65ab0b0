"""`--io`, against the same model with its own ports."""

import numpy as np
import pytest
from PIL import Image

import cotune
from cotune.network.reference import real_values
from cotune.readers import read_network
from tests.cotune.command_line import invoke_json
from tests.cotune.graph.quantizer.models import PADDED, per_sample, relative_error
from tests.onnx_models import OnnxBuilder, layer_types, refusal

PIXELS = np.random.default_rng(0).integers(0, 200, (6, 8, 6, 3), np.uint8)
SAMPLES = np.float32(PIXELS.transpose(0, 3, 1, 2) / 255)
CALIBRATED = {"dtype": "int8", "calibrate": SAMPLES}


def saved(folder, ending=lambda model, x: x):
    model = OnnxBuilder()
    ending(model, model.conv(model.Relu(model.conv(model.input(1, 3, 8, 6), 3, 8, **PADDED)), 8, 5))
    return model.save(folder)


def run(path, inputs, **options):
    return cotune.run(path, inputs, device="reference", **options)


@pytest.mark.parametrize("io", ["int8", "uint8"])
def test_a_cameras_bytes_give_the_same_numbers(tmp_path, io):
    network = read_network(path := saved(tmp_path), io=io, **CALIBRATED)
    (source,), (result,) = network.inputs, network.outputs
    assert (source.shape, source.dtype, result.shape, result.dtype) == (
        (8, 6, 3),
        io,
        (6, 4, 5),
        io,
    )
    flips = ["quantize"] * (io == "uint8")
    assert layer_types(network) == [*flips, "conv", "conv", *flips]
    ours = run(path, PIXELS if flips else (PIXELS - 128).view(np.int8), io=io, **CALIBRATED).output
    expected = run(path, SAMPLES, **CALIBRATED).output
    assert np.array_equal(real_values(ours, result), expected.transpose(0, 2, 3, 1))


def test_images_stand_for_the_same_numbers(tmp_path):
    Image.fromarray(PIXELS[0]).save(image := tmp_path / "a.png")
    path, wider = saved(tmp_path), {"dtype": "int8", "calibrate": 2 * SAMPLES - 0.5}
    (result,) = cotune.inspect(path, io="int8", **wider).outputs
    ours = real_values(run(path, image, io="int8", **wider).output, result)
    assert np.array_equal(ours, run(path, image, **wider).output.transpose(1, 2, 0))


def test_evaluate_compares_with_float32_in_the_ports_layout(tmp_path):
    labels = per_sample(path := saved(tmp_path), SAMPLES).argmax(axis=1)
    ours = cotune.evaluate(path, PIXELS, labels, io="uint8", **CALIBRATED)
    own = cotune.evaluate(path, SAMPLES, labels, **CALIBRATED)
    assert (ours.float_accuracy, ours.accuracy) == (1, own.accuracy)
    assert [it.name for it in ours.layers] == [it.name for it in own.layers]


def test_parts_share_a_scale_only_if_they_survive_it(tmp_path):
    def joined(gain):
        return lambda model, x: model.Concat(
            model.Mul(model.Tanh(x), gain), model.Sigmoid(x), axis=1
        )

    assert run(saved(tmp_path, joined(1.5)), PIXELS, io="uint8", **CALIBRATED).output.dtype == "u1"
    result = run(path := saved(tmp_path, joined(640.0)), PIXELS, io="uint8", **CALIBRATED)
    assert any("stays float32" in note for note in result.notes)
    scores = per_sample(path, SAMPLES).transpose(0, 2, 3, 1)[..., 5:]
    assert relative_error(result.output[..., 5:], scores) < 0.02


def test_a_quantised_file_loses_its_conversions(tmp_path):
    model = OnnxBuilder()
    image = model.dequantized(model.quantized(model.input(1, 1, 8, 6), 0.5, -7), 0.5, -7)
    model.dequantized(model.quantized(model.Conv(image, model.whole_weights(2, 1, 3, 3))))
    network = read_network(model.save(tmp_path), io="int8")
    ports = [(it.shape, it.scale, it.zero_point) for it in (*network.inputs, *network.outputs)]
    assert ports == [((8, 6, 1), 0.5, -7), ((6, 4, 2), pytest.approx(0.05), 3)]
    assert layer_types(network) == ["conv"]


def test_ports_in_nhwc_stay_so(tmp_path):
    model = OnnxBuilder()
    image = model.Transpose(model.input(1, 3, 5, 3), perm=[0, 3, 1, 2])
    model.Transpose(model.conv(image, 3, 4, **PADDED), perm=[0, 2, 3, 1])
    found = invoke_json("inspect", model.save(tmp_path), "--dtype", "int8", "--io", "INT8")
    assert [it["shape"] for it in found["inputs"] + found["outputs"]] == [[3, 5, 3], [3, 5, 4]]
    assert [it["type"] for it in found["layers"]] == ["conv"]


@pytest.mark.parametrize(
    ("ending", "shape"),
    [
        (lambda m, x: m.Resize(x, "", "", np.array([1, 5, 9, 7]), mode="linear"), (9, 7, 5)),
        (lambda m, x: m.Softmax(m.GlobalAveragePool(x), axis=1), (1, 1, 5)),
        (lambda m, x: m.conv(x, 5, 1), (4, 2, 1)),
        (lambda m, x: m.Reshape(x, np.array([1, 5, 24])), (5, 24)),
    ],
)
def test_outputs_that_are_images_have_their_channels_last(tmp_path, ending, shape):
    assert read_network(saved(tmp_path, ending), "int8", io="int8").outputs[0].shape == shape


def test_an_input_that_a_float32_layer_reads_stays_float32(tmp_path):
    network = read_network(saved(tmp_path), "int8", keep_float="conv1", io="int8")
    assert [it.dtype for it in (*network.inputs, *network.outputs)] == ["float32", "int8"]
    assert any("Input 'x0' stays float32" in note for note in network.notes)


def test_refusals(tmp_path):
    assert "--io uint8 needs --dtype int8" in refusal(saved(tmp_path), io="uint8")
    assert "uint8" in refusal(saved(tmp_path), io="unit8")
