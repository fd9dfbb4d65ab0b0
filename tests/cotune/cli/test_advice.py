"""What cotune prints can be typed back, and its own words may be typed in any case."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cotune
from cotune.basis import Basis
from cotune.cotuner.choices import read_designs, read_target
from cotune.families import FAMILIES
from cotune.options import ReadOptions, TargetOptions
from cotune.readers import read_board, read_network
from cotune.reporting.commands import command_line
from cotune.samples.subject import choose_subject, read_dtype, read_family
from cotune.software_tuning.tuner import Learned, TunedLayer, Tuner
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.reporting.page import commands
from tests.cotune.writing.user_files import DENSE, INPUTS, files  # noqa: F401

RUN = "run net.yaml --input one.npy --output y.npy --jobs 1"


def printed(folder):
    return [words[1:] for words in commands(Path(folder, "report.html").read_text("utf-8"))]


@pytest.mark.slow
def test_the_reports_commands_run_with_every_option_of_the_search():
    Path("-my net.yaml").write_text(DENSE.replace("weights: weights.npz", ""))
    options = ("--effort", "Quick", "--time-limit", 900, "--design", "NONE", "--no-share")
    explored = invoke_json("explore", "./-my net.yaml", *options, "--out", "build", "--jobs", 1)
    explore, build = printed("build")
    assert invoke_json(*explore) == explored
    for _ in range(2):
        assert invoke_json(*build)["cycles"] == explored["ranking"][0]["cycles"]


@pytest.mark.slow
def test_the_reports_commands_run_after_a_python_call():
    options = {"dtype": "int8", "calibrate": INPUTS[:4, 0, 0], "input_shape": {"x": (1, 4)}}
    Path("out").mkdir()
    Path("out/calibration.npy").write_text("mine")
    explored = cotune.explore("net.onnx", **options, designs="none", effort="quick", out="out")
    explore, build = printed("out")
    assert invoke_json(*explore) == explored.to_json()
    assert invoke_json(*build)["real_weights"]
    assert Path("out/calibration.npy").read_text() == "mine"


@pytest.mark.slow
def test_what_deploy_and_a_board_advise_runs(monkeypatch):
    monkeypatch.setenv("COTUNE_TOKEN", "a secret of the tests")
    options = ("--design", "none", "--effort", "quick", "--clock-mhz", 50, "--no-bitstream")
    built = invoke_json("build", "net.yaml", "--out", "my build", *options)
    with cotune.virtual_board("my build", "127.0.0.1:0", loader="PYNQ") as board:
        device = ("--device", board.url.upper())
        refused = invoke("deploy", "my build", *device, "--output", "my build/../my build/soc.v")
        assert (refused.status, "would replace" in refused.errors) == (2, True)
        compared = invoke("deploy", "my build", *device, "--compare")
        invoke_json("explore", "net.yaml", *device, "--build", "my build", "--out", "r")
    advice = shlex.split(re.search("To tune for it: (.*)", compared.output)[1])
    assert invoke(*RUN.split(), "--device", "reference", *advice).status == 0
    assert invoke_json(*printed("r")[1])["clock_mhz"] == built["clock_mhz"]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (ReadOptions("a", input_shape=[1, 3]), "a --input-shape 1,3"),
        (ReadOptions("a", input_shape=np.array([1, 3])), "a --input-shape 1,3"),
        (ReadOptions("-a", input_shape={"x": (3,)}), "./-a --input-shape x=3"),
        (ReadOptions("a", keep_float="b", mean=(0.5, 1)), "a --keep-float b --mean 0.5,1"),
        (TargetOptions(plugins="a b.py", builds=[]), "--plugin 'a b.py'"),
        (TargetOptions(plugins=[Path("a"), "b"]), "--plugin a --plugin b"),
    ],
)
def test_pythons_values_are_spelt_as_the_command_line_takes_them(record, words):
    assert command_line("explore", record) == f"cotune explore {words}"


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} --device reference --dtype float32 --core auto --design gemm:2x2 --effort quick",
        f"{RUN} --device reference --core rv32imf_zve32f:lanes=2 --design best --budget dsp=99",
        "inspect net.yaml --dtype int8",
        "explore net.yaml --costs r/layers.csv --design unit --design none --device sim",
    ],
)
def test_letter_case_does_not_matter(command):
    loud = re.sub(
        r"(--(?:device|dtype|core|design|effort|budget)) (\S+)",
        lambda it: f"{it[1]} {it[2].upper()}",
        command,
    )
    assert invoke_json(*loud.split()) == invoke_json(*command.split())


@pytest.mark.parametrize("design", ["gemm:2x2,lanes=1,dtype=float32", "stencil:3,row=64"])
def test_letter_case_does_not_matter_in_a_design(design):
    def chosen(text):
        family, dtype = read_family(text, FAMILIES), read_dtype(text, None)
        return choose_subject(family, text, dtype, read_board("pynq-z2")).design

    assert chosen(design.upper()) == chosen(design)
    assert read_designs([design.upper()])[0].family == read_designs([design])[0].family


@pytest.mark.parametrize(
    "command",
    [
        f"{RUN} --core auto --design none",
        RUN,
        "build net.yaml --out b",
        "explore net.yaml --design none",
    ],
)
def test_a_core_beyond_the_budget_is_refused(command):
    outcome = invoke(*command.split(), "--budget", "lut=10")
    assert (outcome.status, "against a budget of 10" in outcome.errors) == (2, True)


def test_tune_takes_every_core_that_auto_offers(monkeypatch):
    def learn(tuner, layers, settings):
        figures = TunedLayer(None, 1, 1, 1, Basis.SIMULATED, Basis.SIMULATED)
        return {it.name: Learned(figures, 1, 1, True) for it in layers}

    monkeypatch.setattr(Tuner, "learn", learn)
    target = read_target(read_network("net.yaml"), "pynq-z2", None, "auto")
    cores = [str(it.core) for it in (target, *target.rivals)]
    command = ("tune", "net.yaml", "--core", "AUTO", "--strategy", "Random")
    assert [row["core"] for row in invoke_json(*command)["layers"]] == cores != cores[:1]
    assert re.findall(r"in software on (\S+),", invoke(*command).output) == cores


@pytest.mark.parametrize("command", ["--help", "--version", "doctor --json", "doctor"])
def test_a_full_standard_output_is_an_error_like_any_other(command):
    with Path("/dev/full").open("w") as full:
        words = [sys.executable, "-m", "cotune", *command.split()]
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert result.stderr == "error: standard output: cannot be written: No space left on device\n"
