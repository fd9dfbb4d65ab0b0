import json

import numpy as np
import pytest
from scipy.signal import correlate

from cotune.commands.inspect import inspect
from cotune.errors import InputError
from cotune.network.reference import run_reference, sample_inputs
from cotune.readers import read_network
from cotune_sw.reference import evaluate

INPUT = "input: {height: 12, width: 10, channels: 4}"
OWN_INPUT = "input: {height: 512, width: 512, channels: 1}"


@pytest.fixture
def write(tmp_path):
    """Writes a file whose first layer is on line 3, given a header of one line."""

    def write(*layers, header=INPUT):
        path = tmp_path / "net.yaml"
        path.write_text(f"{header}\nlayers:\n" + "".join(f"  - {{{text}}}\n" for text in layers))
        return path

    return write


def refusal(path, dtype=None):
    with pytest.raises(InputError) as error:
        read_network(path, dtype)
    return str(error.value)


def run(network, seed=0):
    return run_reference(network, sample_inputs(network.inputs, seed))


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("layer", "shape", "macs"),
    [
        ("type: conv, filters: 6, kernel: 3", (12, 10, 6), 12 * 10 * 6 * 36),
        ("type: conv, filters: 6, kernel: [1, 4], stride: [5, 3]", (3, 4, 6), 3 * 4 * 6 * 16),
        ("type: conv, filters: 2, kernel: 3, dilation: 2, padding: valid", (8, 6, 2), 96 * 36),
        ("type: conv, filters: 6, kernel: 1, groups: 2, padding: [0, 1, 2, 3]", (13, 15, 6), 2340),
        ("type: conv, filters: 1, kernel: 1, padding: [1, 2]", (14, 14, 1), 14 * 14 * 4),
        ("type: depthwise, kernel: 3, multiplier: 3, activation: relu6", (12, 10, 12), 1440 * 9),
        ("type: dense, units: 7", (7,), 7 * 480),
        ("type: maxpool, kernel: 3", (4, 3, 4), 0),
        ("type: avgpool, kernel: 3, stride: 2, padding: same", (6, 5, 4), 0),
        ("type: avgpool, kernel: global", (1, 1, 4), 0),
        ("type: add, from: [input, input], activation: relu", (12, 10, 4), 0),
        ("type: reshape", (480,), 0),
        ("type: reshape, shape: [2, -1, 8]", (2, 30, 8), 0),
        ("type: softmax", (12, 10, 4), 0),
    ],
)
def test_shapes_and_macs(write, dtype, layer, shape, macs):
    path = write(f"name: it, {layer}")
    output = run(read_network(path, dtype))["it"]
    assert (output.shape, output.dtype, inspect(path).macs) == (shape, dtype, macs)


def test_instances_are_inherited_and_share_weights(write):
    own_input = "input: {height: 5, width: 4, channels: 1}"
    path = write(
        "name: first, type: softmax",
        f"name: many, type: conv, filters: 2, kernel: 3, {own_input}, count: 3",
        "type: maxpool, kernel: 2",
    )
    network = read_network(path)
    assert [(t.name, t.count) for t in network.inputs] == [("input", 1), ("many_input", 3)]
    assert [(t.name, t.count) for t in network.outputs] == [("first", 1), ("maxpool1", 3)]
    inputs = sample_inputs(network.inputs)
    inputs["many_input"][2] = inputs["many_input"][0]
    output = run_reference(network, inputs)["maxpool1"]
    assert (output[0] == output[2]).all()
    assert (output[0] != output[1]).any()


def test_inspection_counts_instances_without_making_them(write):
    path = write(f"name: w3, type: conv, filters: 1, kernel: 3, {OWN_INPUT}, count: 3375")
    result = inspect(path, "float32").to_json()
    assert result == json.loads(json.dumps(result))
    assert (result["format"], result["macs"]) == (1, 3375 * 512 * 512 * 9)
    expected = {"name": "w3", "type": "conv", "output_shape": [512, 512, 1], "macs": result["macs"]}
    assert expected.items() <= result["layers"][0].items()
    assert [tensor["name"] for tensor in result["inputs"]] == ["w3_input"]
    assert "No layer reads the file's `input`" in result["notes"][0]


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("tanh", np.tanh),
        ("leaky_relu", lambda x: np.where(x < 0, x / 10, x)),
        ("hard_swish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ],
)
def test_activations_become_lookups(write, activation, function):
    path = write(f"name: c, type: conv, filters: 4, kernel: 3, activation: {activation}")
    network = read_network(path)
    (before,), after = network.layers[1].inputs, network.outputs[0]
    real = {t: (run(network)[t.name] - float(t.zero_point)) * t.scale for t in (before, after)}
    assert np.abs(real[after] - function(real[before])).max() <= after.scale
    assert (network.layers[1].name, after.name) == (f"c_{activation}", "c")
    in_float32 = read_network(path, "float32").layers[1].operator
    values = np.linspace(-8, 8, np.prod(in_float32.shape), dtype=np.float32)
    np.testing.assert_allclose(evaluate(in_float32, values).ravel(), function(values), atol=1e-6)


@pytest.mark.parametrize("activation", ["none", "relu", "relu6", "leaky_relu", "sigmoid"])
def test_random_weights_keep_a_deep_network_spread_and_alive(write, activation):
    layers = ["name: b0, type: conv, filters: 16, kernel: 3"]
    for block in range(1, 21):
        layers += [
            f"type: conv, filters: 16, kernel: 3, activation: {activation}",
            f"type: depthwise, kernel: 3, activation: {activation}",
            f"name: c{block}, type: conv, filters: 16, kernel: 1",
        ]
        layers.append(
            f"name: b{block}, type: add, from: [b{block - 1}, c{block}], activation: relu"
            if block % 2
            else f"name: b{block}, type: maxpool, kernel: 2, stride: 1, padding: same"
        )
    network = read_network(write(*layers))
    first, second = run(network), run(network, seed=1)
    for name, values in first.items():
        assert values.std() > 15, name
        assert np.mean(values == 127) < 0.15, name
        assert np.mean(values != second[name]) > 0.25, name
    np.testing.assert_array_equal(run(read_network(write(*layers)))["b20"], first["b20"])


def test_weights_from_a_file(write, tmp_path):
    random = np.random.default_rng(0)
    kernel, bias, matrix = (random.normal(size=size) for size in [(2, 3, 2, 4), 2, (5, 180)])
    np.savez(tmp_path / "w.npz", **{"c.weight": kernel, "c.bias": bias, "d.weight": matrix})
    path = write(
        "name: c, type: conv, filters: 2, kernel: [3, 2], padding: valid, activation: relu",
        "name: d, type: dense, units: 5",
        header=f"{INPUT}\ndtype: float32\nweights: w.npz",
    )
    network = read_network(path)
    values = run(network)
    sums = np.concatenate([correlate(values["input"], one, "valid") for one in kernel], axis=2)
    np.testing.assert_allclose(values["d"], matrix @ np.maximum(sums + bias, 0).ravel(), atol=1e-4)
    assert network.real_weights
    (other := tmp_path / "int8.yaml").write_text(path.read_text().replace("float32", "int8"))
    assert "line 3: `weights` needs `dtype: float32`" in refusal(other)

    np.savez(tmp_path / "w.npz", **{"c.weight": kernel.T, "c.bias": bias * np.nan, "d.wieght": 1})
    for cause in ["needs 2x3x2x4", "'c.bias' holds NaN", "nearest is 'd.wieght'", "no layer uses"]:
        assert cause in refusal(path)
    (tmp_path / "w.npz").write_bytes((tmp_path / "w.npz").read_bytes()[:-30])
    assert "w.npz: not a readable .npz file" in refusal(path)


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        ("type: conv, filtrs: 2, kernel: 3", "did you mean 'filters'?"),
        ("type: conv2d, filters: 2, kernel: 3", "did you mean 'conv'?"),
        ("type: dense, units: 2, activation: rellu", "did you mean 'relu'?"),
        ("type: relu", "put `activation: relu` on the layer before"),
        ("type: conv, kernel: 3", "'filters' is missing"),
        ("tpye: softmax", "'type' is missing"),
        ("type: dense, units: 2, units: 3", "duplicate key 'units'"),
        ("type: dense, units: 0", "greater than or equal to 1"),
        ("type: dense, units: true", "whole number"),
        ("type: maxpool, kernel: 3x3", "'3x3' should be global, a whole number"),
        ("type: maxpool, kernel: 2, padding: [1, 1, 1]", "[top, bottom, left, right]"),
        ("type: maxpool, kernel: 2, padding: 2", "would hold no pixel"),
        ("type: maxpool, kernel: 11", "spans 11x11 pixels, but the input has only 12x10"),
        ("type: conv, filters: 3, kernel: 1, groups: 3", "3 groups must divide"),
        ("type: softmax, from: inptu", "did you mean 'input'?"),
        ("name: me, type: softmax, from: me", "does not come before"),
        ("type: add", "needs two layers"),
        ("type: softmax, count: 2", "needs the layer's own `input`"),
        (f"type: softmax, from: input, {OWN_INPUT}", "both `input` and `from`"),
        (f"type: softmax, {OWN_INPUT}, count: 1000001", "1000000"),
        ("type: reshape, shape: [7, -1]", "do not make the shape"),
        ("type: conv, filters: 9999999, kernel: 1", "the limit is 268,435,456"),
        ('type: softmax, name: "a\\e[31m"', "printable"),
        ("type: softmax, name: [", "not valid YAML"),
        ("type: !!python/name:os.getcwd ''", "not valid YAML"),
    ],
)
def test_a_mistake_gets_one_line(write, layer, cause):
    path = write(layer, "type: softmax")
    (message,) = refusal(path).splitlines()
    assert message.startswith(f"{path}, line 3: ")
    assert cause in message


def test_all_problems_are_listed_at_once(write):
    path = write(
        "name: a, type: maxpool, kernel: 2",
        "type: add, from: [a, input]",
        "name: flat, type: dense, units: 3, from: a",
        "type: conv, filters: 1, kernel: 1",
        "name: a, type: softmax",
        header=f"{INPUT}\ndtpye: int8\nformat: 2",
    )
    expected = {
        2: "did you mean 'dtype'?",
        3: "reads format 1, not 2",
        6: "'a' is 6x5x4 and 'input' is 12x10x4",
        8: "'flat' gives 3 values",
        9: "an earlier layer has this name",
    }
    for message, (line, cause) in zip(refusal(path).splitlines(), expected.items(), strict=True):
        assert f"line {line}: " in message
        assert cause in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_write_it(tmp_path, encoding):
    text = f"""---
{INPUT}
layers:
- &block
  name: no  # größe
  type: conv
  filters: 010
  kernel: "3"
  activation:
- {{<<: *block, name: 2, stride: 2.0}}
"""
    path = tmp_path / "Net.YML"
    path.write_text(text, encoding, newline="\r\n")
    layers = [(layer.name, layer.output_shape) for layer in inspect(path).layers]
    assert layers == [("no", (12, 10, 10)), ("2", (6, 5, 10))]


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD_FILES = {
    "the file is empty": b"# nothing\n",
    "expected `key: value`": b"- type: softmax",
    "'layers' is missing": INPUT.encode(),
    "there are 0 layers": b"layers: []",
    "nothing to read": b"layers: [{type: softmax}]",
    "not UTF-8": "name: größe".encode("latin-1"),
    "no-break spaces": "name:\u00a0net\nlayers: []".encode(),
    "spaces in place of tabs": b"layers:\n\t- type: softmax",
    "the limit is 1,048,576": b"#" * 2**21,
    "with aliases expanded": ALIAS_BOMB.encode(),
    "an alias contains itself": b"layers: &a [*a]",
    "nested too deeply": b"layers:\n" + b"- " * 5000,
    "a network has 1 to 4,096": b"layers: [&a {type: softmax}" + b", *a" * 4096 + b"]",
    "the limit is 536,870,912": f"{INPUT}\nlayers: [{{type: dense, units: 9999999}}]".encode(),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files(tmp_path, cause):
    (tmp_path / "net.yaml").write_bytes(BAD_FILES[cause])
    assert cause in refusal(tmp_path / "net.yaml")


def test_bad_paths(tmp_path):
    (tmp_path / "empty.tflite").touch()
    (tmp_path / "text.tflite").write_text("<!DOCTYPE html>")
    assert "empty.tflite: the file is empty" in refusal(tmp_path / "empty.tflite")
    assert "not a TensorFlow Lite model" in refusal(tmp_path / "text.tflite")
    assert "gone.yaml: no such file" in refusal(tmp_path / "gone.yaml")
    assert "is a folder" in refusal(tmp_path)
    assert "did you mean '.tflite'?" in refusal(tmp_path / "model.tflit")
    assert "did you mean 'float32'?" in refusal(tmp_path / "gone.yaml", "float")


def test_letter_case_matters_in_names_only(write):
    layers = [
        "name: Stem, type: Conv, filters: 3, kernel: 3, padding: VALID, activation: Leaky_ReLU",
        "name: stem, type: MaxPool, kernel: Global, activation: ReLU6",
    ]
    network = read_network(write(*layers, header=f"dtype: Float32\n{INPUT}"))
    assert [(it.name, it.operator.type, it.output.shape) for it in network.layers] == [
        ("Stem", "conv", (10, 8, 3)),
        ("Stem_leaky_relu", "leaky_relu", (10, 8, 3)),
        ("stem", "maxpool", (1, 1, 3)),
    ]
    assert network.outputs[0].dtype == "float32" and network.layers[-1].operator.clamp == (0, 6)
