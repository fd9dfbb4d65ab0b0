"""No output replaces an input, and none is left half written."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cotune
from cotune.store.tables import store_path
from cotune.writing.files import signals_held, write_files
from tests.cotune.command_line import invoke
from tests.cotune.writing.user_files import files  # noqa: F401

RUN = "run net.yaml --input x.npy --design none --jobs 1"


def contents(folder="."):
    return {it: it.read_bytes() for it in Path(folder).rglob("*") if it.is_file()}


def limited(command, limit_bytes):
    """In a process whose writes fail beyond that size, as they do on a full disk."""
    return subprocess.run(
        [sys.executable, "-B", "-m", "cotune", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes,) * 2),
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize(
    "command",
    [
        *(f"{RUN} --output {it}" for it in ("x.npy", "soft.npy", "hard.npy", "r/../here/x.npy")),
        *(f"{RUN} --output {it}" for it in ("net.yaml", "weights.npz")),
        *(f"{RUN} --output y.npy --trace {it}" for it in ("x.npy", "net.yaml", "here/y.npy")),
        f"{RUN} --output y.npy --trace board.yaml --board board.yaml",
        f"{RUN} --output y.npy --trace maximum.py --plugin maximum.py",
        f"{RUN} --input one.npy --output x.npy --dtype int8 --calibrate x.npy",
        f"{RUN} --output y.npy --trace STORE",
        "run dark.cfg --input x.npy --output y.npy --trace dark.weights",
        "run dark.weights --input x.npy --output y.npy --trace dark.cfg",
        "run net.onnx --input flat.npy --output data",
        "explore net.yaml --costs r/layers.csv --out r",
        "explore net.yaml --costs r/layers.csv --out here/r/",
        "cache --export STORE",
    ],
)
def test_an_output_that_is_an_input_or_another_output_is_refused(command):
    before = contents()
    outcome = invoke(*(store_path() if it == "STORE" else it for it in command.split()))
    assert (outcome.status, "would replace" in outcome.errors) == (2, True), outcome.errors
    assert contents() == before


@pytest.mark.parametrize("name", ["net.onnx", "weights.npz", "soft.csv", "hard.csv"])
def test_an_export_spares_what_may_be_a_model(name, own_store):
    cotune.cache()
    before = contents()
    assert invoke("cache", "--export", name).status == 2
    assert contents() == before


def test_an_export_replaces_an_earlier_one(own_store):
    assert [invoke("cache", "--export", "results").status for _ in range(2)] == [0, 0]


def test_the_suffix_chooses_the_format():
    command = [*RUN.split(), "--device", "reference", "--output"]
    assert [invoke(*command, it).status for it in ("y.npy", "y.CSV", "y", "y.txt")] == [0, 0, 0, 2]
    expected = np.load("y.npy")
    assert np.array_equal(np.loadtxt("y.CSV", np.float32, delimiter=","), expected)
    assert np.array_equal(np.load("y"), expected) and not Path("y.txt").exists()


def test_a_full_disk_leaves_the_earlier_output():
    Path("y.npy").write_text("an earlier result")
    before = contents()
    result = limited([*RUN.split(), "--device", "reference", "--output", "y.npy"], 1000)
    assert result.returncode == 1
    assert result.stderr.endswith("error: y.npy: cannot be written: File too large\n")
    assert contents() == before


def test_files_that_belong_together_are_all_old_or_all_new():
    Path("first").write_text("old")
    with pytest.raises(cotune.CotuneError, match="/dev/full: cannot be written: No space"):
        write_files({Path("first"): b"new", Path("/dev/full"): b"new"})
    assert Path("first").read_text() == "old" and not list(Path().glob(".*"))


def test_a_link_is_written_through_and_a_mode_is_kept():
    Path("x.npy").chmod(0o600)
    write_files({Path("soft.npy"): b"new"})
    assert Path("soft.npy").is_symlink() and Path("x.npy").read_bytes() == b"new"
    assert Path("x.npy").stat().st_mode & 0o777 == 0o600


def test_a_held_signal_arrives_afterwards():
    reached = []
    with pytest.raises(KeyboardInterrupt), signals_held():
        os.kill(os.getpid(), signal.SIGINT)
        reached.append(True)
    assert reached


@pytest.mark.slow
def test_a_trace_on_a_full_disk_fails_at_once_and_keeps_the_earlier_one():
    command = [*RUN.split(), "--input", "one.npy", "--output", "y.npy", "--trace"]
    assert invoke(*command, "t.vcd").status == 0
    before = contents()
    assert b"$enddefinitions" in before[Path("t.vcd")]
    for name, cause in (("t.vcd", "File too large"), ("/dev/full", "No space left on device")):
        result = limited([*command, name], len(before[Path("t.vcd")]) - 1)
        assert result.returncode == 1
        assert result.stderr.endswith(f"error: {name}: cannot be written: {cause}\n")
        assert contents() == before
