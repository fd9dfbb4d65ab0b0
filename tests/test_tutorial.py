"""Runs the commands of docs/guide/tutorial.md, in one shell."""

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
    inputs = {"image": np.load(folder / "images.npy")}
    expected = run_onnxruntime(folder / "stripes.onnx", inputs)["scores"]
    assert np.abs(np.load(folder / "scores.npy") - expected).max() < 0.1 * np.abs(expected).max()
