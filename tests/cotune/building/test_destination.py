"""No finished bitstream is lost, and the advice about a folder works."""

import re
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cotune.boards import vivado as vivado_tool
from cotune_host.errors import BuildError
from cotune_host.manifest import BuildFolder
from tests.cotune.building.fake_vivado import install_vivado
from tests.cotune.building.folders import contents, finish_elsewhere
from tests.cotune.command_line import invoke
from tests.cotune.writing.user_files import DENSE, WEIGHTS


@pytest.fixture
def out(tmp_path):
    return tmp_path / "my build"


@pytest.fixture
def build(tmp_path, out):
    """Software alone, for a small network, is the cheapest build."""
    (tmp_path / "net.yaml").write_text(DENSE)
    np.savez(tmp_path / "weights.npz", **{"fc.weight": WEIGHTS})
    usual = ("--design", "none", "--effort", "quick", "--jobs", 1)
    return lambda *options: invoke("build", tmp_path / "net.yaml", "--out", out, *usual, *options)


@pytest.fixture
def vivado(tmp_path, monkeypatch):
    return lambda **options: install_vivado(tmp_path / "vivado", monkeypatch, **options)


def kept_in(outcome):
    return Path(re.search(r"kept.* in (/[^,\n]*)", outcome.output + outcome.errors)[1])


def after_vivado(monkeypatch, action):
    implement = vivado_tool._implement
    monkeypatch.setattr(vivado_tool, "_implement", lambda *it: (implement(*it), action())[0])


def test_a_changed_file_is_mended_as_advised_and_the_bitstream_stays(build, vivado, out):
    vivado()
    outcome = build()
    assert f"cotune deploy {shlex.quote(str(out))} --device" in outcome.output
    before, commands = contents(out), vivado()
    (out / "network.c").write_text("edited")
    with pytest.raises(BuildError, match="delete that file and build again"):
        BuildFolder(out)
    assert "move or delete it" in build().errors
    (out / "network.c").unlink()
    assert (build().status, contents(out)) == (0, before)
    (out / "timing.rpt").unlink()
    assert build("--no-bitstream").status == 0
    assert BuildFolder(out).bitstream() == before["cotune.bit"] and not commands()


@pytest.mark.parametrize("by_hand", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_other_hardware_sends_the_bitstream_to_the_cache(build, vivado, out, by_hand):
    vivado()
    build(*["--no-bitstream"] * by_hand)
    if by_hand:
        finish_elsewhere(out)
    bitstream, commands = BuildFolder(out).bitstream(), vivado()
    outcome = build("--clock-mhz", 50, "--no-bitstream")
    assert BuildFolder(out).bitstream() is None
    assert bitstream and BuildFolder(kept_in(outcome)).bitstream() == bitstream
    assert build().status == 0
    assert BuildFolder(out).bitstream() == bitstream and not commands()


@pytest.mark.slow
def test_a_damaged_bitstream_is_set_aside_and_not_vouched_for(build, vivado, out):
    vivado()
    build()
    damaged = (out / "cotune.bit").read_bytes()[:-1] + b"?"
    (out / "cotune.bit").write_bytes(damaged)
    outcome = build("--no-bitstream")
    assert BuildFolder(out).bitstream() is None
    assert (kept_in(outcome) / "cotune.bit").read_bytes() == damaged


@pytest.mark.slow
def test_the_rebuild_advised_after_a_miss_elsewhere_works(build, vivado, out):
    vivado(setup="-1.250")
    build("--no-bitstream")
    advice = re.search(r"build again with (.*)", finish_elsewhere(out).stderr)[1].split()
    assert build("--no-bitstream", *advice).status == 0
    assert not (out / "timing.rpt").exists()


@pytest.mark.slow
def test_an_edit_while_vivado_runs_loses_neither(build, vivado, out, monkeypatch):
    vivado()
    build("--no-bitstream")
    after_vivado(monkeypatch, lambda: (out / "top.v").write_text("edited"))
    outcome = build()
    assert (outcome.status, (out / "top.v").read_text()) == (2, "edited")
    bitstream, commands = (kept_in(outcome) / "cotune.bit").read_bytes(), vivado()
    (out / "top.v").unlink()
    assert build().status == 0
    assert BuildFolder(out).bitstream() == bitstream and not commands()
    assert not kept_in(outcome).exists()


@pytest.mark.slow
def test_a_disk_that_fills_after_vivado_loses_no_bitstream(build, vivado, out, monkeypatch):
    vivado()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    after_vivado(monkeypatch, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, usual[1])))
    try:
        outcome = build()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert outcome.status == 1
    assert re.search(r"my build/.+: cannot be written: File too large", outcome.errors)
    assert {it.name for it in out.parent.iterdir()} == {"net.yaml", "weights.npz", "vivado"}
    bitstream, commands = (kept_in(outcome) / "cotune.bit").read_bytes(), vivado()
    assert build().status == 0
    assert BuildFolder(out).bitstream() == bitstream and not commands()


# The command line, stopped by a signal as it renames the `count`th file into place.
STOPPED = """
import itertools, os, sys
from cotune.cli import main

number, count = map(int, (sys.argv.pop(1), sys.argv.pop(1)))
moves = itertools.count(1)

def stop(event, arguments):
    if event == "os.rename" and ".partial/new/" in str(arguments[0]) and next(moves) == count:
        os.kill(os.getpid(), number)

sys.addaudithook(stop)
main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_a_whole_build_and_the_same_command_works(build, out, number):
    build("--no-bitstream")
    (out / "notes.txt").write_text("mine")
    options = ["--design", "none", "--effort", "quick", "--clock-mhz", "50", "--no-bitstream"]
    command = [sys.executable, "-c", STOPPED, str(number.value), "5", "build", "net.yaml"]
    stopped = subprocess.run(
        [*command, "--out", out, *options], cwd=out.parent, capture_output=True
    )
    assert stopped.returncode in (128 + number, -number), stopped.stderr
    assert BuildFolder(out).manifest.clock_mhz == 50
    before = contents(out)
    assert (build(*options).status, contents(out)) == (0, before)
    assert before["notes.txt"] == b"mine" and not list(out.parent.glob(".*"))
