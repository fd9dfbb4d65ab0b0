"""Names from a model stay text. The report's files have a test of their own."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import cotune
from tests.cotune.command_line import invoke
from tests.cotune.small_system import DESIGN
from tests.onnx_models import OnnxBuilder

# It would end a comment or a string in C, Verilog or Tcl, and is markup to a shell or a template.
HOSTILE = '*/ "evil" [exec evil] $evil `evil {{ 7*7 }} [bold]<b>%s ??/ ../层\\'


def model_with_names(folder, source, result):
    model = OnnxBuilder()
    value = model.dequantized(model.input(1, 8, name=source, dtype="int8"))
    model.quantized(model.Gemm(value, model.whole_weights(4, 8), transB=1, name=source))
    model.nodes[-1].output[0] = result
    return model.save(folder)


def test_in_a_build(tmp_path):
    layers = [{"name": f"layer {HOSTILE}", "type": "dense", "units": 4}]
    shape = {"height": 1, "width": 1, "channels": 8}
    network = {"name": HOSTILE, "layers": [layers[0] | {"input": shape}]}
    (tmp_path / "net.yaml").write_text(json.dumps(network))
    build = cotune.build(
        tmp_path / "net.yaml", tmp_path / "out", design=DESIGN, bitstream=False, placeholders=True
    )
    manifest = json.loads((build.folder / "manifest.json").read_text("utf-8"))
    assert (manifest["network"], manifest["outputs"][0]["name"]) == (HOSTILE, f"layer {HOSTILE}")
    sources = [it for it in build.folder.rglob("*") if it.is_file() and it.name != "manifest.json"]
    assert {".c", ".h", ".v", ".tcl"} <= {it.suffix for it in sources}
    for path in sources:
        lines = [line for line in path.read_bytes().splitlines() if b"evil" in line]
        assert not lines or path.suffix in (".c", ".h"), path
        for line in lines:
            assert line.lstrip().startswith(b"/*") and b"*/" not in line.rstrip()[:-2], line
            assert not line.endswith((b"\\", b"??/"))
    assert sorted(it.name for it in tmp_path.iterdir()) == ["net.yaml", "out"]


def test_in_the_terminal_and_in_array_files(tmp_path):
    path = model_with_names(tmp_path, HOSTILE, "file")
    assert f"Input {HOSTILE}:" in " ".join(invoke("inspect", path).output.split())
    np.savez(tmp_path / "x.npz", **{HOSTILE: np.arange(8, dtype=np.int8)})
    result = cotune.run(path, tmp_path / "x.npz", output=tmp_path / "y.npz", device="reference")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["file"], result.output)


@pytest.mark.parametrize("name", ["\x1b]0;title\x07", "two\nlines", "\u202edesrever", "x" * 5000])
def test_a_name_that_cannot_be_shown_is_replaced_or_escaped(tmp_path, name):
    result = cotune.inspect(model_with_names(tmp_path, name, f"{name}!"))
    assert (result.inputs[0].name, result.outputs[0].name) == ("input", "output")
    model = OnnxBuilder()
    getattr(model, name)(model.input(1, 2), name=name)
    message = invoke("inspect", model.save(tmp_path)).errors.strip()
    assert message.isprintable() and len(message) < 500


def test_a_terminal_that_has_only_ascii(tmp_path):
    command = [sys.executable, "-m", "cotune", "inspect", model_with_names(tmp_path, "层", "y")]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert b"Input \\u5c42" in subprocess.check_output(command, env=environment)
