import os
import signal
import subprocess
import sys

import psutil
import pytest

from cotune.errors import CotuneError
from cotune.workers.executor import Executor

# It has no `__main__` guard, and each of its workers starts a tool that would run for long.
SCRIPT = """
import subprocess, sys
from cotune.workers.executor import Executor

def work(_):
    subprocess.run(["sh", "-c", "echo started; exec sleep 300"])

try:
    with Executor(2) as executor:
        executor.map(work, range(6))
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_results_come_in_order_and_failures_reach_the_caller():
    with Executor(2) as executor:
        assert executor.map(abs, range(0, -20, -1)) == list(range(20))
        with pytest.raises(ValueError, match="seven"):
            executor.map(int, ["1", "seven"])
        with pytest.raises(CotuneError, match="worker process died"):
            executor.map(os._exit, [1, 1])


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGKILL)],
    ids=["ctrl-c", "interrupt the parent", "kill the parent"],
)
def test_no_process_outlives_an_interrupted_script(tmp_path, send, number):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, script], start_new_session=True, **pipes)
    assert process.stdout.readline() == process.stdout.readline() == b"started\n"
    assert len(psutil.Process(process.pid).children(recursive=True)) >= 4
    send(process.pid, number)
    # Every descendant holds these pipes, so they close only when none is left.
    _, errors = process.communicate(timeout=60)
    if number == signal.SIGINT:
        assert (process.returncode, errors) == (130, b"")
