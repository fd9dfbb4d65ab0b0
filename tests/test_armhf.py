"""The agent as users install it, under Debian's 32-bit ARM Python on an emulated Cortex-A9."""

import os
import shutil

import pytest

from cotune_host import Model, bundle
from tests.armhf import armhf_python
from tests.conftest import ROOT
from tests.host import fakes

AGENT = """
import pathlib, platform, sys
import cotune_host, serial
from tests.host import fakes
assert (platform.machine(), sys.maxsize) == ("armv7l", 2**31 - 1)
assert ".pyz" in cotune_host.__file__
fakes.run_agent(fakes.FakeLinux(pathlib.Path(sys.argv[1]), boot=False))
"""


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("qemu-arm", "apt-get"))), reason="needs Debian")
def test_it_loads_and_infers(tmp_path):
    linux, build = fakes.FakeLinux(tmp_path / "root"), fakes.write_build(tmp_path / "build")
    (tmp_path / bundle.ZIPAPP_NAME).write_bytes(bundle.zipapp())
    path = os.pathsep.join(map(str, (tmp_path / bundle.ZIPAPP_NAME, ROOT / "sims", ROOT)))
    command = [*armhf_python(), "-c", AGENT, linux.root]
    with fakes.agent_process(command, env={"PATH": os.environ["PATH"], "PYTHONPATH": path}) as url:
        for _ in range(2):
            with Model(build, url, token=fakes.TOKEN) as model:
                assert model.run(b"abcdef") == fakes.answer(b"abcdef")
    # The registers lie above 2 GiB, beyond a 32-bit file offset.
    assert linux.peek(0xF8000170) == 0x00100A00
