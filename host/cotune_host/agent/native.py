"""Runs an executable on the board's own processor."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable

from cotune_host.agent.linux import Linux
from cotune_host.board import NativeRun
from cotune_host.errors import BoardError

LIMIT_SECONDS = 600
_POLL_SECONDS = 0.2


def run_native(
    linux: Linux, program: bytes, standard_input: bytes, on_wait: Callable[[], None]
) -> NativeRun:
    with tempfile.TemporaryDirectory() as scratch:
        executable, source, target = (Path(scratch) / name for name in ("program", "in", "out"))
        executable.write_bytes(program)
        executable.chmod(0o700)
        source.write_bytes(standard_input)
        with source.open("rb") as stdin, target.open("wb") as stdout:
            command = [*linux.emulator, str(executable)]
            process = subprocess.Popen(command, stdin=stdin, stdout=stdout, cwd=scratch)
        try:
            status = _wait(process, on_wait)
        finally:
            process.kill()
            process.wait()
        if status:
            raise BoardError(f"the program on the board's processor ended with status {status}")
        return NativeRun(target.read_bytes(), emulated=bool(linux.emulator))


def _wait(process: "subprocess.Popen[bytes]", on_wait: Callable[[], None]) -> int:
    deadline = time.monotonic() + LIMIT_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
        on_wait()
    raise BoardError(f"the program on the board's processor was ended after {LIMIT_SECONDS} s")
