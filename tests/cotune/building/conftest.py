import shutil

import pytest

import cotune
from tests.cotune.small_system import BLOCK, DESIGN


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "network.yaml"
    path.write_text(BLOCK.replace("name: block", "name: 'a */ b'"))
    return path


@pytest.fixture(scope="session")
def first_build(network, tmp_path_factory):
    """For pynq-z2, with no bitstream. Tests that change it take `folder`."""
    out = tmp_path_factory.mktemp("build")
    return cotune.build(network, out, design=DESIGN, bitstream=False, jobs=1, placeholders=True)


@pytest.fixture
def folder(first_build, tmp_path):
    return shutil.copytree(first_build.folder, tmp_path / "a folder [1] $x")
