import pytest

from tests.host import fakes


@pytest.fixture
def linux(tmp_path):
    return fakes.FakeLinux(tmp_path / "root")


@pytest.fixture
def build(tmp_path):
    return fakes.write_build(tmp_path / "build")


@pytest.fixture(params=["tcp", "serial"])
def url(request, linux, monkeypatch):
    monkeypatch.setenv("COTUNE_TOKEN", fakes.TOKEN)
    with fakes.serving(linux, request.param) as address:
        yield address


@pytest.fixture
def tcp(linux, monkeypatch):
    monkeypatch.setenv("COTUNE_TOKEN", fakes.TOKEN)
    with fakes.serving(linux, "tcp") as address:
        yield address
