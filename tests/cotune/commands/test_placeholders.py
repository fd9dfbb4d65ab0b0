"""`run` and `build` give no meaningless output unless they are asked to."""

from pathlib import Path

import numpy as np
import pytest

from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.writing.user_files import DARKNET, DENSE, files  # noqa: F401

SHAPE = "input: {height: 1, width: 1, channels: 4}\n"


@pytest.fixture(autouse=True)
def more_files(files):  # noqa: F811
    Path("bare.cfg").write_text(DARKNET)
    Path("bare.yaml").write_text(DENSE.replace("weights: weights.npz", ""))
    Path("softmax.yaml").write_text(SHAPE + "layers: [{type: softmax}]")
    Path("pool.yaml").write_text(SHAPE + "layers: [{type: avgpool, kernel: 1}]")
    Path("pool.cfg").write_text("[net]\nheight=1\nwidth=1\nchannels=4\n[avgpool]\n")
    np.save("int8.npy", np.ones((1, 1, 4), np.int8))


@pytest.mark.parametrize(
    ("model", "inputs", "remedy"),
    [
        ("net.onnx --dtype int8", "flat.npy", "--calibrate"),
        ("net.yaml --dtype int8", "x.npy", "--calibrate"),
        ("dark.cfg --dtype int8", "x.npy", "--calibrate"),
        ("bare.cfg", "x.npy", "'bare.weights'"),
        ("bare.cfg --dtype int8 --calibrate x.npy", "x.npy", "'bare.weights'"),
        ("bare.yaml", "x.npy", "`weights`"),
        ("softmax.yaml", "int8.npy", "--dtype float32"),
    ],
)
def test_they_are_refused_with_what_to_supply(model, inputs, remedy):
    run = f"run {model} --input {inputs} --output y.npy --device reference".split()
    for command in (run, f"build {model} --out out".split()):
        outcome = invoke(*command)
        assert (outcome.status, outcome.output) == (2, "")
        assert remedy in outcome.errors and "--placeholders" in outcome.errors
    assert not Path("y.npy").exists() and not Path("out").exists()
    assert not invoke_json("inspect", *model.split())["real_weights"]
    accepted = invoke(*run, "--placeholders")
    assert (accepted.status, "WARNING" in accepted.errors) == (0, False)


@pytest.mark.parametrize(
    "arguments",
    [
        "net.yaml --input x.npy --dtype int8 --calibrate x.npy",
        "dark.cfg --input x.npy",
        "softmax.yaml --input x.npy --dtype float32",
        "pool.yaml --input int8.npy",
        "pool.cfg --input x.npy",
    ],
)
def test_real_values_need_no_flag_and_it_changes_nothing(arguments):
    run = f"run {arguments} --device reference --output".split()
    assert invoke_json(*run, "y.npy") == invoke_json(*run, "z.npy", "--placeholders")
    assert np.array_equal(np.load("y.npy"), np.load("z.npy"))
