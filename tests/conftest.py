import signal
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pytest_configure():
    # A run in the background or under nohup ignores these, and would pass that on to its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def models():
    """The folder of public models, which is not part of the repository."""
    folder = ROOT.parent / "shared" / "models"
    if not folder.is_dir():
        pytest.skip("the public models are not in ../shared/models")
    return folder


@pytest.fixture
def own_store(tmp_path, monkeypatch):
    """An empty store beside the shared simulators.

    What `tune` learns changes later figures, so it must stay out of the store that tests share.
    """
    from cotune_hw.cache import cache_dir  # the host's tests also run where only it is installed

    cache = tmp_path / "own cache"
    cache.mkdir()
    for name in ("models", "verilog"):
        (cache_dir() / name).mkdir(parents=True, exist_ok=True)
        (cache / name).symlink_to(cache_dir() / name)
    monkeypatch.setenv("COTUNE_CACHE", str(cache))
