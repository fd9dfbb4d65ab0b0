"""The names that a model's exported function gave its inputs and outputs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import cotune
from cotune.cli.terminal.reports import print_report
from cotune.errors import InputError
from cotune.readers import read_network
from tests.litert import ModelBuilder

VALUES = {"left": np.float32([[1, 2, 3]]), "right": np.float32([[10, 30, 50]])}


def signed(folder, inputs=("right", "left")):
    model = ModelBuilder("float32")
    sources = [model.input([1, 3]), model.input([1, 3])]
    results = [model.operator(kind, sources, model.tensor([1, 3])) for kind in ("SUB", "ADD")]
    model.graph.outputs = results
    for index, tensor in enumerate(model.graph.tensors):
        tensor.name, tensor.shapeSignature = f"call:{index}", [-1, 3]
    ends = (
        [schema.TensorMapT(*pair) for pair in zip(names, tensors, strict=True)][::-1]
        for names, tensors in ((inputs, sources), (("scores", "boxes"), results))
    )
    model.model.signatureDefs = [schema.SignatureDefT(*ends, "serving_default")]
    return model.save(folder)


def test_outputs_are_named_as_the_inputs_were(tmp_path):
    expected = Interpreter(str(path := signed(tmp_path))).get_signature_runner()(**VALUES)
    np.testing.assert_equal(cotune.run(path, VALUES, device="reference").outputs, expected)
    by_tensor = {"call:0": VALUES["right"], "call:1": VALUES["left"]}
    np.testing.assert_equal(
        cotune.run(path, by_tensor, device="reference").outputs,
        {"call:2": expected["scores"], "call:3": expected["boxes"]},
    )


def test_labels_take_either_name(tmp_path):
    for name in ("boxes", "call:3"):
        labels = {name: np.array([2])}
        assert cotune.evaluate(signed(tmp_path), VALUES, labels, device="reference").accuracy == 1


def test_an_input_under_both_names_is_refused(tmp_path):
    with pytest.raises(InputError, match="'left' and 'call:1'"):
        cotune.run(signed(tmp_path), VALUES | {"call:1": VALUES["right"]}, device="reference")


def test_both_names_are_shown(tmp_path, capsys):
    print_report(result := cotune.inspect(signed(tmp_path)))
    assert "Output boxes or call:3: 3 float32" in capsys.readouterr().out
    assert [it["alias"] for it in result.to_json()["inputs"]] == ["right", "left"]


def test_input_shapes_take_either_name(tmp_path):
    network = read_network(signed(tmp_path), input_shape=["left=2x3", "call:0=2x3"])
    assert [it.shape for it in network.outputs] == [(2, 3)] * 2


def test_a_name_that_could_mean_two_inputs_means_the_tensor(tmp_path):
    network = read_network(signed(tmp_path, ("call:1", "left")))
    assert [it.alias for it in network.inputs] == [None, "left"]


@pytest.mark.slow
def test_a_build_keeps_both_names(tmp_path, monkeypatch):
    monkeypatch.setenv("COTUNE_TOKEN", "a secret of the tests")
    folder = cotune.build(signed(tmp_path), tmp_path / "out", design="none", bitstream=False).folder
    with cotune.virtual_board(folder, "127.0.0.1:0") as board:
        outputs = cotune.deploy(folder, board.url, VALUES).outputs
    np.testing.assert_array_equal(outputs["boxes"], VALUES["right"] + VALUES["left"])
