"""`cotune build --route`, with a router that replays a stored route of 128 MHz."""

import json
import os
import re
import shlex
import sys

import pytest

import cotune
from cotune.cotuner import clock_evidence
from cotune.cotuner.clock_evidence import RoutedSystem
from cotune.store.tables import Table
from cotune_bitstreams.routing import nextpnr, processes
from cotune_host.manifest import read_manifest
from tests.bitstreams.routing.sample import STORED
from tests.cotune.command_line import invoke

NETWORK = "input: {height: 1, width: 1, channels: 8}\nlayers: [{type: dense, units: 4}]\n"
ROUTER = """\
#!{python}
import gzip, os, pathlib, shutil, sys, time
home, stored = pathlib.Path({home!r}), pathlib.Path({stored!r})
def unzip(name):
    pathlib.Path(name).write_bytes(gzip.decompress((stored / (name + ".gz")).read_bytes()))
if "--version" in sys.argv:
    print("(Version {home})", file=sys.stderr)  # so that no other test's route is found
elif "--run" in sys.argv:
    unzip("packed.json")
elif "--json" in sys.argv:
    with (home / "runs").open("a") as runs:
        print(os.getpid(), file=runs)
    print((stored / "nextpnr.log").read_text(), flush=True)
    time.sleep(float(os.environ.get("PAUSE", 0)))
    if "CRASH" in os.environ:
        sys.exit("ERROR: Unable to find legal placement")
    shutil.copy(stored / "report.json", ".")
    unzip("delays.sdf")
"""


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Installs the router, and gives the processes that it has routed in."""
    program = tmp_path / "a router"
    program.write_text(ROUTER.format(python=sys.executable, home=str(tmp_path), stored=str(STORED)))
    program.chmod(0o755)
    monkeypatch.setenv(nextpnr.PROGRAM_VARIABLE, str(program))
    monkeypatch.delenv(nextpnr.DATABASE_VARIABLE, raising=False)
    monkeypatch.setattr(nextpnr, "synthesized", lambda *_: STORED / nextpnr.NETLIST)
    monkeypatch.setattr(clock_evidence, "_ROUTED", Table(str(tmp_path), RoutedSystem))
    (tmp_path / "runs").touch()
    return lambda: [int(it) for it in (tmp_path / "runs").read_text().split()]


@pytest.fixture
def arguments(tmp_path):
    (tmp_path / "net.yaml").write_text("dtype: int8\n" + NETWORK)
    usual = ("--design", "none", "--effort", "quick", "--jobs", 1, "--placeholders", "--route")
    return ("build", tmp_path / "net.yaml", "--out", tmp_path / "out", *usual)


def test_the_clock_and_its_path_are_printed_and_recorded(arguments, runs, tmp_path):
    outcome = invoke(*arguments)
    assert outcome.status == 0, outcome.errors
    assert re.search(r"clock clk reaches 128\.2 MHz(.|\n)*ns  part\.product\[", outcome.output)
    assert "not Vivado" in " ".join(outcome.output.split())
    assert re.search(r"Packing(.|\n)*Placing(.|\n)*Routing", outcome.errors)
    manifest = read_manifest(tmp_path / "out")
    (clock,) = manifest.routing.clocks
    assert (manifest.fmax_mhz, clock.fmax_mhz, manifest.bitstream) == (128.25, 128.25, None)
    assert clock.critical_path[-1].arrival_ns == pytest.approx(1000 / 128.25, abs=0.001)
    assert not list((tmp_path / "out").glob("*.bit"))
    printed = json.loads(invoke(*arguments, "--json").output)
    assert printed["routing"] == manifest.to_json()["routing"]
    assert (printed["clock_basis"], len(runs())) == ("routed", 1)
    ranked = cotune.explore(arguments[1], designs="none", effort="quick", jobs=1).winner
    assert (ranked.clock_basis, ranked.reach_mhz) == ("routed", 128.25)


def test_a_miss_names_a_clock_that_passes_without_a_second_route(arguments, runs, tmp_path):
    missed = invoke(*arguments, "--clock-mhz", 143)
    assert missed.status == 1
    assert "part.product[" in missed.errors
    assert not (tmp_path / "out").exists()
    advice = shlex.split(re.search(r"build again with (.*)", missed.errors)[1])
    assert advice == ["--core", "rv32im", "--design", "none", "--clock-mhz", "125"]
    assert invoke(*arguments, *advice).status == 0
    assert len(runs()) == 1


def test_an_interruption_ends_the_router_and_keeps_nothing(runs, tmp_path, arguments, monkeypatch):
    def progress(stage, done, total):
        if stage == "Routing" and done:
            raise KeyboardInterrupt

    monkeypatch.setenv("PAUSE", "60")
    options = {"design": "none", "effort": "quick", "jobs": 1, "placeholders": True}
    with pytest.raises(KeyboardInterrupt):
        cotune.build(arguments[1], tmp_path / "out", route=True, progress=progress, **options)
    with pytest.raises(ProcessLookupError):
        os.kill(runs()[0], 0)
    monkeypatch.delenv("PAUSE")
    assert invoke(*arguments).status == 0
    assert len(runs()) == 2


def test_a_router_that_hangs_is_ended(arguments, runs, monkeypatch):
    monkeypatch.setenv("PAUSE", "60")
    monkeypatch.setattr(processes, "_SILENT_SECONDS", 3)
    outcome = invoke(*arguments)
    assert (outcome.status, "made no progress" in outcome.errors) == (1, True)
    with pytest.raises(ProcessLookupError):
        os.kill(runs()[0], 0)


def test_a_router_that_fails_is_quoted(arguments, runs, monkeypatch):
    monkeypatch.setenv("CRASH", "1")
    outcome = invoke(*arguments)
    assert (outcome.status, "Unable to find legal placement" in outcome.errors) == (1, True)


@pytest.mark.parametrize(
    ("variables", "options", "status", "cause"),
    [
        ({"COTUNE_NEXTPNR": "nowhere"}, (), 1, "COTUNE_NEXTPNR is nowhere, which is no program"),
        ({"COTUNE_CHIPDB": "."}, (), 1, "no chipdb-xc7z020.bin"),
        ({}, ("--board", "ulx3s-85f"), 2, "--route is for 7-series parts"),
    ],
)
def test_what_is_missing_is_said_before_the_search(
    arguments, runs, monkeypatch, variables, options, status, cause
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    outcome = invoke(*arguments, *options)
    assert (outcome.status, cause in " ".join(outcome.errors.split())) == (status, True)
    assert "Tuning" not in outcome.errors
