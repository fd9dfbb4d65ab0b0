"""Runs the commands of docs/guide/tutorial.md, in one shell."""

import importlib.util
import os
import re
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.onnx_models import run_onnxruntime


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch; see .ci/run")
def test_the_tutorial(tmp_path):
    page = (ROOT / "docs/guide/tutorial.md").read_text("utf-8")
    commands, (promised,) = (re.findall(f"```{it}\n(.*?)```", page, re.S) for it in ("sh", "text"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = "".join(["trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n", *commands])
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    outcome = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 0, outcome.stderr
    assert outcome.stdout.endswith(promised) and "WARNING" not in outcome.stderr
    folder = tmp_path / "tutorial"
    assert (folder / "report/report.html").exists()
    model = folder / "digits.onnx"

    def in_float32(file):
        runs = (run_onnxruntime(model, {"image": it}) for it in np.load(folder / file))
        return np.concatenate([it["scores"] for it in runs])

    expected = in_float32("eight.npy")
    assert np.abs(np.load(folder / "scores.npy") - expected).max() < 0.05 * np.abs(expected).max()
    accuracy = np.mean(in_float32("images.npy").argmax(axis=1) == np.load(folder / "labels.npy"))
    assert accuracy > 0.9 and f"In float32: {accuracy:.2%}" in outcome.stdout
    assert abs(float(re.search(r"Accuracy: (.*)%", outcome.stdout)[1]) - 100 * accuracy) <= 1
