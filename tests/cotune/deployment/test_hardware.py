"""`run`, `tune` and `explore` on a device."""

import numpy as np
import pytest

import cotune
from cotune.deployment import hardware
from cotune_sims.virtual.linux import VirtualLinux
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.small_system import DESIGN, IMAGES


@pytest.fixture
def real(monkeypatch):
    """The virtual board claims to be silicon, which shows whose figures are reported."""
    monkeypatch.setattr(VirtualLinux, "basis", "board")


def test_run(network, build, url):
    result = cotune.run(network, IMAGES, device=url, builds=build, placeholders=True)
    simulated = cotune.run(network, IMAGES, design=DESIGN, placeholders=True)
    assert result == simulated
    np.testing.assert_array_equal(result.output, simulated.output, strict=True)


def test_run_checks_every_step(network, build, url, monkeypatch):
    def read_one_bit_wrong(device, firmware, execution):
        run = collect_run(device, firmware, execution)
        if len(run.outputs) > 1:
            first = firmware.tasks[0].step.output.name
            run.outputs[first] = run.outputs[first] ^ 1
        return run

    collect_run = hardware.collect_run
    monkeypatch.setattr(hardware, "collect_run", read_one_bit_wrong)
    with pytest.raises(cotune.CotuneError, match="layer 'stem' differs from the reference"):
        cotune.run(network, IMAGES[0], device=url, builds=build, placeholders=True)


def test_explore(network, build, url, real):
    result = invoke_json("explore", network, "--device", url, "--build", build)
    simulated = cotune.explore(network, designs=DESIGN)
    rows = [(row["design"], row["basis"]) for row in result["ranking"]]
    assert rows == [(DESIGN, "board"), ("none", "board")]
    assert result["ranking"][0]["cycles"] == simulated.winner.cycles


def test_tune(network, build, url, real, own_store):
    options = ("--layer", "dense", "--trials", 2)
    (row,) = invoke_json("tune", network, *options, "--device", url, "--build", build)["layers"]
    (simulated,) = invoke_json("tune", network, *options)["layers"]
    assert (row["name"], row["basis"], simulated["basis"]) == ("dense", "board", "composed")
    assert row["cycles"] < row["naive_cycles"]
    assert row["cycles"] == pytest.approx(simulated["cycles"], rel=0.1)


def test_tune_reports_every_layer(network, own_store):
    result = cotune.tune(network)
    assert [it.name for it in result.layers] == ["stem", "dw", "sum", "pool", "dense", "softmax"]
    assert result.layers[0].cycles < result.layers[0].naive_cycles / 2
    assert f"{result.layers[0].cycles:,}" in invoke("tune", network).output


def test_options_that_contradict_the_builds(network, build, url, tmp_path):
    np.save(tmp_path / "x.npy", IMAGES)
    run = (
        "run",
        network,
        "--placeholders",
        "--input",
        tmp_path / "x.npy",
        "--output",
        tmp_path / "y.npy",
    )
    device = ("--device", url, "--build", build)
    for arguments, message in [
        ((*run, "--device", url), "needs --build DIR"),
        ((*run, "--build", build), "--build needs --device"),
        ((*run, *device, "--design", "stencil:3"), "design among the builds"),
        ((*run, *device, "--board", "zybo"), "leave out --board"),
        (("explore", network, *device, "--budget", "dsp=8"), "leave out --budget"),
        (("tune", network, "--device", "fpga"), "serial:PORT"),
        (("tune", network, "--layer", "stm"), "stem"),
        (("tune", network, "--trials", 0), "at least 1"),
    ]:
        outcome = invoke(*arguments)
        assert (outcome.status, message in outcome.errors) == (2, True), outcome.errors
