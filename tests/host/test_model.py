import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cotune_host import Model, bundle
from cotune_host.agent import zynq
from cotune_host.errors import UsageError
from cotune_host.manifest import Port
from cotune_host.values import read_inputs
from tests.host import fakes

ROOT = Path(__file__).parents[2]


def test_a_hundred_inferences_send_the_weights_once(url, build):
    with Model(build, url) as model:
        after_loading = model.board.bytes_sent
        for index in range(100):
            assert model.run(bytes([index] * 6)) == fakes.answer([index] * 6)
        assert fakes.WEIGHT_BYTES < after_loading < 1.05 * fakes.WEIGHT_BYTES
        assert model.board.bytes_sent - after_loading < 100 * 300
        assert model.cycles == 1000
    with Model(build, url) as model:
        assert model.board.bytes_sent < 2500


def test_on_the_board_itself(linux, build, monkeypatch):
    setup = zynq.Setup(linux)
    monkeypatch.setattr(zynq, "Setup", lambda: setup)
    with Model(build) as model:
        assert model.run(bytearray(b"abcdefghijkl")) == fakes.answer(b"abcdef") + fakes.answer(
            b"ghijkl"
        )
    with pytest.raises(UsageError, match="closed"):
        model.run(b"abcdef")


def test_arrays(tcp, build):
    np = pytest.importorskip("numpy")
    batch = np.arange(12, dtype=np.int8).reshape(2, 3, 2).transpose(0, 2, 1)
    expected = np.array([list(fakes.answer(it.tobytes())) for it in batch]).astype(np.int8)
    with Model(build, tcp) as model:
        np.testing.assert_array_equal(model.run(batch), expected, strict=True)
        np.testing.assert_array_equal(model.run({"x": batch[1]}), expected[1], strict=True)
        for wrong, message in (
            (batch.astype(float), r"takes int8 \(scale 0.5, zero point -1\)"),
            (batch.reshape(2, 6), r"takes \(2, 3\)"),
            (batch[:0], "1 or more"),
        ):
            with pytest.raises(UsageError, match=message):
                model.run(wrong)


def test_several_inputs_and_outputs_go_by_name():
    ports = [Port(name, (2,), "int8", 1, 0, 0, "") for name in "ab"]
    inputs = read_inputs({"b": b"3478", "a": b"1256"}, ports)
    assert inputs.inferences == [(b"12", b"34"), (b"56", b"78")]
    assert inputs.outputs_like(ports, inputs.inferences) == {"a": b"1256", "b": b"3478"}
    for wrong, message in (
        (b"12", "by name: 'a', 'b'"),
        ({"a": b"12", "b": b"1234"}, "differ in how many"),
        ({"a": b"123", "b": b"12"}, "has 3 bytes"),
        ({"a": [1, 2], "b": b"12"}, "is a list"),
    ):
        with pytest.raises(UsageError, match=message):
            read_inputs(wrong, ports)


@pytest.fixture
def zipapp(tmp_path):
    (tmp_path / "agent.pyz").write_bytes(bundle.zipapp())
    return tmp_path / "agent.pyz"


def bare_python(*arguments, **environment):
    """With no site-packages."""
    return subprocess.Popen(
        [sys.executable, "-S", *map(str, arguments)],
        env={"PATH": os.defpath, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_zipapp_is_both_agent_and_library(zipapp, build, tmp_path):
    start_agent = (
        "import functools, pathlib, runpy, sys; from cotune_host import command_line as it;"
        "from tests.host.fakes import FakeLinux;"
        f"it.Setup = functools.partial(it.Setup, FakeLinux(pathlib.Path({str(tmp_path)!r})));"
        f"runpy.run_path({str(zipapp)!r}, run_name='__main__')"
    )
    path = os.pathsep.join(map(str, (zipapp, ROOT, ROOT / "sims")))
    with bare_python(
        "-c", start_agent, "--listen", ":0", COTUNE_TOKEN="t", PYTHONPATH=path
    ) as agent:
        try:
            url = agent.stdout.readline().split()[-1]
            assert url.startswith("tcp://127.0.0.1:")
            program = (
                f"import cotune_host; model = cotune_host.Model({str(build)!r}, {url!r});"
                "print(model.run(b'abcdef').hex())"
            )
            client = bare_python("-c", program, COTUNE_TOKEN="t", PYTHONPATH=str(zipapp))
            assert client.communicate()[0].strip() == fakes.answer(b"abcdef").hex()
        finally:
            agent.send_signal(signal.SIGTERM)
        assert agent.wait() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "set COTUNE_TOKEN"), (["--listen", "everywhere"], "write HOST:PORT")],
)
def test_the_agent_refuses_bad_options(zipapp, arguments, message):
    agent = bare_python(zipapp, *arguments)
    assert message in agent.communicate()[0]
    assert agent.returncode == 2


def test_outputs_are_named_as_the_inputs_were():
    x, y, z = (Port(f"{name}:0", (1,), "int8", 1.0, 0, 0, "", name) for name in "xyz")
    for given, names in (("x", ["y", "z"]), ("x:0", ["y:0", "z:0"])):
        outputs = read_inputs({given: b"a"}, [x]).outputs_like([y, z], [[b"b", b"c"]])
        assert list(outputs) == names
    with pytest.raises(UsageError, match="by name"):
        read_inputs({"x": b"a", "x:0": b"b"}, [x])
