"""Translates the lower packages' failures."""

import contextlib
from collections.abc import Iterator

from cotune.errors import CotuneError, InputError
from cotune_bitstreams.synthesis import SynthesisError
from cotune_host.errors import HostError, UsageError
from cotune_sims.errors import SimulationError
from cotune_sw.firmware import TooLarge
from cotune_sw.firmware.compiler import CompileError


@contextlib.contextmanager
def public_errors() -> Iterator[None]:
    """Raises the lower packages' failures as the two errors that callers know."""
    try:
        yield
    except (TooLarge, UsageError) as error:
        raise InputError(str(error)) from error
    except (SimulationError, CompileError, SynthesisError, HostError, OSError) as error:
        raise CotuneError(str(error)) from error
