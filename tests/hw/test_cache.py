import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from cotune_hw.cache import cached_folder


def fill_and_count(tally, folder):
    with tally.open("a") as file:
        file.write("x")
    (folder / "data").write_text("whole")


def fill_slowly(tally, folder):
    (folder / "data").write_text("half")
    time.sleep(0.2)
    fill_and_count(tally, folder)


def read_entry(root):
    entry = cached_folder(root / "entry", partial(fill_slowly, root / "tally"))
    return (entry / "data").read_text()


def test_processes_share_one_whole_entry(tmp_path):
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(read_entry, [tmp_path] * 3)) == ["whole"] * 3
    assert (tmp_path / "tally").read_text() == "x"


@pytest.mark.parametrize("name", ["data", "entry.json"])
@pytest.mark.parametrize("damage", [b"", b"whale", b"\xff", None])
def test_a_damaged_entry_is_rebuilt(tmp_path, name, damage):
    fill = partial(fill_and_count, tmp_path / "tally")
    path = cached_folder(tmp_path / "entry", fill) / name
    path.unlink()
    if damage is not None:
        path.write_bytes(damage)
    for _ in range(2):
        assert (cached_folder(tmp_path / "entry", fill) / "data").read_text() == "whole"
    assert (tmp_path / "tally").read_text() == "xx"


def test_an_interrupted_fill_leaves_no_entry(tmp_path):
    def interrupted(folder):
        (folder / "data").write_text("half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder(tmp_path / "entry", interrupted)
    assert not any(path.is_dir() for path in tmp_path.iterdir())
