"""The process around a command: its signals, its standard output and its exit status."""

import io
import os
import signal
import sys
from typing import NoReturn

from cotune.cli.app import app
from cotune.errors import CotuneError, InputError


def main() -> None:
    """Exits with 0, with 2 for bad input, or with 1 for any other failure."""
    # Unwinding, as on Ctrl-C, is what ends the worker processes and removes unfinished files.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may not suit its encoding, and a write that fails must do so at once.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    try:
        app(prog_name="cotune")
    except CotuneError as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.filename or not isinstance(sys.stdout, io.TextIOWrapper):
            _fail(str(error), 1)
        # Else Python would try what is left in the buffer again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"standard output: cannot be written: {error.strerror}", 1)


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)
