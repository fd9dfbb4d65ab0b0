"""Lays a failure at the door of the plug-in that caused it."""

import contextlib
from collections.abc import Iterator

from cotune.errors import CotuneError, InputError
from cotune.families import is_plugin
from cotune.families.plugins import describe_exception
from cotune_bitstreams.synthesis import SynthesisError
from cotune_sims.errors import SimulationError
from cotune_sw.firmware import TooLarge
from cotune_sw.firmware.compiler import CompileError


class FaultyFamily(CotuneError):
    """A plug-in computed a wrong result, hung, could not be built, or raised an exception."""

    def __init__(self, family: str, cause: str) -> None:
        super().__init__(family, cause)
        self.family, self.cause = family, cause

    def __str__(self) -> str:
        return f"the family {self.family} failed: {self.cause}"


@contextlib.contextmanager
def blamed(family: str) -> Iterator[None]:
    """Raises `FaultyFamily` for a plug-in's failure. A built-in's is cotune's own, and passes."""
    try:
        yield
    except (InputError, TooLarge, FaultyFamily, OSError):
        raise
    except Exception as error:
        if not is_plugin(family):
            raise
        known = isinstance(error, CotuneError | SimulationError | SynthesisError | CompileError)
        raise FaultyFamily(family, str(error) if known else describe_exception(error)) from error
