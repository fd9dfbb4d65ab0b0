"""A real Dask scheduler and workers on loopback. Each worker has a cache of its own."""

import json
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest

import cotune
from cotune.errors import CotuneError
from cotune.workers import cluster
from cotune.workers.executor import Executor
from tests.cotune.command_line import invoke
from tests.cotune.small_system import BLOCK, DESIGN

DASK = [sys.executable, "-m", "dask"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Dask:
    def __init__(self, folder):
        self._folder, self.workers = folder, []
        options = ["--host", "127.0.0.1", "--port", "0", "--scheduler-file", folder / "at.json"]
        options += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        self.scheduler = subprocess.Popen([*DASK, "scheduler", *options], **QUIET)
        while not (folder / "at.json").exists() or not (text := (folder / "at.json").read_text()):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(text)["address"]

    def add_worker(self):
        folder = self._folder / f"worker{len(self.workers)}"
        folder.mkdir()
        options = ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        options += ["--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"COTUNE_CACHE": str(folder)}
        command = [*DASK, "worker", self.address, *options]
        self.workers.append(subprocess.Popen(command, cwd=folder, env=environment, **QUIET))
        return folder

    def kill(self, process):
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                each.kill()
        process.wait()


@pytest.fixture
def dask(tmp_path):
    started = Dask(tmp_path)
    yield started
    for process in [*started.workers, started.scheduler]:
        started.kill(process)


def test_results_failures_and_lost_machines(dask, monkeypatch):
    with Executor(cluster=dask.address) as executor:
        with monkeypatch.context() as patch, pytest.raises(CotuneError, match="no worker"):
            patch.setattr(cluster, "NO_WORKERS_SECONDS", 0.5)
            executor.map(abs, [1])
        dask.add_worker()
        assert executor.map(len, ["abc", ("x", 1), []]) == [3, 2, 0]
        with pytest.raises(ValueError, match="seven"):
            executor.map(int, ["1", "seven"])
        with monkeypatch.context() as patch, pytest.raises(CotuneError, match="another version"):
            patch.setattr(cluster, "installation_digest", lambda: "a later version")
            executor.map(abs, [1])
        with pytest.raises(CotuneError, match="scheduler"):
            for _ in executor.as_completed(time.sleep, [0.2] * 20):
                dask.kill(dask.scheduler)


def test_a_bad_address_gets_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    (network := tmp_path / "block.yaml").write_text(BLOCK)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        silent = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        outcome = invoke("explore", network, "--cluster", silent)
        assert (outcome.status, "no Dask scheduler answers" in outcome.errors) == (1, True)
        assert invoke("explore", network, "--cluster", silent, "--jobs", 2).status == 2
    for address in ("tpc://127.0.0.1:1", "127.0.0.1", ""):
        assert invoke("explore", network, "--cluster", address).status == 2


@pytest.mark.slow
def test_the_ranking_is_the_local_one_though_a_worker_is_killed(
    dask, tmp_path, monkeypatch, own_store
):
    (network := tmp_path / "block.yaml").write_text(BLOCK)
    local = cotune.explore(network, designs=DESIGN, jobs=1)
    folders = [dask.add_worker(), dask.add_worker()]

    def kill_a_busy_worker(stage, done, total):
        if stage == "Tuning software" and 1 < done < total:
            dask.kill(dask.workers[0])

    monkeypatch.setenv("COTUNE_CACHE", str(tmp_path / "client"))
    remote = cotune.explore(
        network, designs=DESIGN, cluster=dask.address, progress=kill_a_busy_worker
    )
    assert remote == local
    assert [it.poll() for it in dask.workers] == [-9, None]
    assert [(it / "models").exists() for it in (*folders, tmp_path / "client")] == [
        True,
        True,
        False,
    ]
