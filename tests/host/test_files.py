"""What the host package writes, on a disk that fills up."""

import contextlib
import resource
import signal

import pytest

from cotune_host.errors import BoardError
from cotune_host.manifest import read_manifest, write_manifest
from tests.host.loading import load


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_manifest_is_never_cut_short(build):
    before, manifest = contents(build), read_manifest(build)
    with pytest.raises(OSError, match=r"manifest\.json'"), room_for(100):
        write_manifest(build, manifest, [])
    assert contents(build) == before


def test_a_bitstream_on_the_board_is_never_cut_short(linux):
    with load(linux):
        before = contents(linux.root / "lib/firmware")
    with pytest.raises(BoardError, match=r"cotune\.bin'"), room_for(100):
        load(linux)
    assert contents(linux.root / "lib/firmware") == before
