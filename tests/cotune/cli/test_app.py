"""The command line, as far as it needs no simulation."""

import importlib.metadata
from pathlib import Path

import numpy as np
import pytest

import cotune
from tests.cotune.command_line import invoke, invoke_json

POOL = """
name: pool
dtype: int8
input: {height: 4, width: 6, channels: 2}
layers:
  - {name: "[bold]pool", type: maxpool, kernel: 2}
"""
TWO_POOLS = """
name: pools
dtype: float32
layers:
  - {name: file, type: maxpool, kernel: 2, input: {height: 4, width: 6, channels: 2}}
  - {name: many, type: maxpool, kernel: 2, input: {height: 4, width: 6, channels: 2}, count: 3}
"""
IMAGES = np.random.default_rng(0).integers(-128, 128, (3, 4, 6, 2), np.int8)
RUN = "run pool.yaml --input x.npy --output y.npy"


def pooled(images):
    return images.reshape(*images.shape[:-3], 2, 2, 3, 2, 2).max(axis=(-4, -2))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pool.yaml").write_text(POOL)
    Path("pools.yaml").write_text(TWO_POOLS)
    Path("huge.yaml").write_text(TWO_POOLS.replace("count: 3", "count: 1000"))
    Path("small-board.yaml").write_text(
        "{fpga_family: xc7, part: xc7z020, clock_mhz: 100, memory_bytes: 65536,"
        " resources: {lut: 53200, ff: 106400, dsp: 220, bram: 140}}"
    )
    np.save("x.npy", IMAGES)
    np.save("floats.npy", IMAGES.astype(float))
    np.save("nchw.npy", IMAGES.transpose(0, 3, 1, 2))
    np.save("empty.npy", IMAGES[:0])
    np.save("objects.npy", np.array([None]))
    np.savez("named.npz", inptu=IMAGES)
    floats = IMAGES.astype(np.float32)
    np.savez("uneven.npz", file_input=floats, many_input=floats)
    np.savez("both.npz", file_input=floats[0], many_input=floats)
    np.savez("huge.npz", file_input=floats[0], many_input=floats[[0] * 1000])
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-5])
    Path("cut.npz").write_bytes(Path("both.npz").read_bytes()[:-30])


def test_version():
    assert invoke("--version")[:2] == (0, f"cotune {importlib.metadata.version('cotune')}\n")


def test_every_public_name_can_be_imported():
    assert all(callable(getattr(cotune, name)) for name in cotune.__all__)


def test_inspect_prints_a_table_or_one_object():
    assert "[bold]pool" in invoke("inspect", "pool.yaml").output
    (layer,) = invoke_json("inspect", "pool.yaml")["layers"]
    assert (layer["type"], layer["output_shape"], layer["macs"]) == ("maxpool", [2, 3, 2], 0)


def test_doctor_prints_a_report_or_one_object():
    assert "Verilator" in invoke("doctor").output
    assert invoke_json("doctor")["ready"]


@pytest.mark.parametrize(
    "images",
    [IMAGES[0], IMAGES[:1], IMAGES, np.asfortranarray(IMAGES)],
    ids=["bare", "1", "3", "F"],
)
def test_outputs_have_a_leading_axis_if_inputs_do(images):
    np.save("x.npy", images)
    assert invoke_json(*RUN.split(), "--device", "reference")["cycles"] is None
    assert np.load("y.npy").dtype == np.int8
    assert np.array_equal(np.load("y.npy"), pooled(images))


def test_several_inputs_and_outputs_go_by_name():
    outcome = invoke(
        *["run", "pools.yaml", "--input", "both.npz", "--output", "y.npz", "--device", "reference"]
    )
    assert outcome.status == 0
    with np.load("y.npz") as outputs:
        assert np.array_equal(outputs["file"], pooled(IMAGES[0]))
        assert np.array_equal(outputs["many"], pooled(IMAGES))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("explore absent.yaml", "absent.yaml: no such file"),
        ("explore pool.yaml --design gem:4x4", "did you mean 'gemm'"),
        ("explore pool.yaml --design gemm:0x4", "design 'gemm:0x4': rows"),
        ("explore pool.yaml --design gemm:32x32", "against a budget of 176"),
        ("explore pool.yaml --design none:3", "takes no parameters"),
        ("explore pool.yaml --core rv64gc", "unknown core 'rv64gc'"),
        ("explore pool.yaml --budget dps=4", "did you mean 'dsp'"),
        ("explore pool.yaml --jobs 0", "at least 1"),
        ("explore pool.yaml --reconfigure-ms -1", "from 0"),
        (f"{RUN} --device fpga", "unknown device 'fpga'"),
        (f"{RUN} --device reference --trace t.vcd", "nothing else has a waveform"),
        (f"{RUN} --trace absent/t.vcd", "t.vcd: cannot be written"),
        (f"{RUN} --output absent/y.npy", "y.npy: cannot be written"),
        (f"{RUN} --output .", "cannot be written"),
        (f"{RUN} --input absent.npy", "absent.npy: cannot be read"),
        (f"{RUN} --input floats.npy", "floats.npy: input 'input' is float64; the model takes int8"),
        (f"{RUN} --input nchw.npy", "has shape (3, 2, 4, 6); the model takes (4, 6, 2)"),
        (f"{RUN} --input empty.npy", "has shape (0, 4, 6, 2)"),
        (f"{RUN} --input named.npz", "did you mean 'input'"),
        *((f"{RUN} --input {it}", "not a whole") for it in ("cut.npy", "cut.npz", "objects.npy")),
        ("run pools.yaml --input x.npy --output y.npz", "2 inputs; give them by name"),
        ("run pools.yaml --input both.npz --output y.npy", "must be an .npz"),
        ("run pools.yaml --input uneven.npz --output y.npz", "differ in their leading axis"),
        ("run huge.yaml --input huge.npz --output y.npz --board small-board.yaml", "are 65,536"),
    ],
)
def test_a_mistake_gets_status_2_and_its_cause_before_any_long_work(command, cause, monkeypatch):
    monkeypatch.delattr("cotune.cotuner.search.Job.tune")
    Path("y.npy").write_text("an earlier result")
    outcome = invoke(*command.split())
    assert (outcome.status, outcome.output) == (2, "")
    assert cause in outcome.errors
    assert Path("y.npy").read_text() == "an earlier result"
    assert not Path("y.npz").exists()
