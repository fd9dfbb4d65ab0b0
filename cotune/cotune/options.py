"""Reads the options that `explore` and `run` share."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike

from cotune.cotuner.candidate import NO_ACCELERATOR
from cotune.cotuner.screening import Request
from cotune.cotuner.target import Target
from cotune.errors import CotuneError, InputError
from cotune.families import FAMILIES
from cotune.families.base import Family
from cotune.network import Network
from cotune.readers import parse_budget, read_board
from cotune.readers.problems import not_one_of
from cotune_bitstreams.resources import base_resources
from cotune_bitstreams.synthesis import SynthesisError
from cotune_host.errors import HostError, UsageError
from cotune_hw.config import ISAS, CoreConfig
from cotune_sims.errors import SimulationError
from cotune_sw.compiler import CompileError
from cotune_sw.firmware import TooLarge
from cotune_sw.operators import DType

BEST = "best"
_AUTO = "auto"
_INTEGER_CORE, _FLOAT_CORE = CoreConfig("rv32im"), CoreConfig("rv32imf")


def read_target(
    network: Network,
    board: str | PathLike[str],
    budget: str | None,
    core: str | None,
    families: Mapping[str, Family] = FAMILIES,
) -> Target:
    """The core defaults to the plainest that the network needs.

    `auto` is the same, except that it gives up the FPU if that is what exceeds the budget.
    """
    description = read_board(board)
    limits = parse_budget(budget, description)

    def target(config: CoreConfig) -> Target:
        base = base_resources(config, description.fpga_family) + description.memory_resources
        return Target(description, config, limits, base, families)

    if core in ISAS:
        return target(CoreConfig(core))
    if core not in (None, _AUTO):
        raise InputError(not_one_of("core", core, [*ISAS, _AUTO]))
    has_floats = any(layer.operator.dtype is DType.FLOAT32 for layer in network.layers)
    choices = [target(_FLOAT_CORE if has_floats else _INTEGER_CORE)]
    if core == _AUTO:
        choices.append(target(_INTEGER_CORE))
    return next((it for it in choices if not it.base_resources.exceeding(limits)), choices[0])


def read_designs(
    designs: Sequence[str], families: Mapping[str, Family] = FAMILIES
) -> list[Request]:
    """`best` searches every family, and `none` asks for no family."""
    requests: list[Request] = []
    for design in designs:
        name, _, parameters = (part.strip() for part in design.partition(":"))
        if design.strip() == BEST:
            requests += map(Request, families)
        elif name in families:
            requests.append(Request(name, parameters, named=True))
        elif name in (BEST, NO_ACCELERATOR) and ":" in design:
            raise InputError(f"design {design!r}: {name} takes no parameters")
        elif name != NO_ACCELERATOR:
            raise InputError(not_one_of("design", name, [BEST, NO_ACCELERATOR, *families]))
    return list(dict.fromkeys(requests))


@contextlib.contextmanager
def public_errors() -> Iterator[None]:
    """Raises the lower packages' failures as the two errors that callers know."""
    try:
        yield
    except (TooLarge, UsageError) as error:
        raise InputError(str(error)) from error
    except (SimulationError, CompileError, SynthesisError, HostError, OSError) as error:
        raise CotuneError(str(error)) from error
