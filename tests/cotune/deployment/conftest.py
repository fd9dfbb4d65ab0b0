import pytest

import cotune
from tests.cotune.small_system import BLOCK, DESIGN


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("COTUNE_TOKEN", "a secret of the tests")


@pytest.fixture(scope="session")
def network(tmp_path_factory):
    path = tmp_path_factory.mktemp("network") / "block.yaml"
    path.write_text(BLOCK)
    return path


@pytest.fixture(scope="session")
def build(network):
    return cotune.build(
        network, network.with_name("build"), design=DESIGN, bitstream=False, placeholders=True
    ).folder


@pytest.fixture
def url(build, token):
    with cotune.virtual_board(build, "127.0.0.1:0") as board:
        yield board.url
