"""Finds the kernels of the core's extensions. They build on this package, so they load late."""

import contextlib
import math
from typing import NamedTuple, Protocol

from cotune_hw.config import CoreConfig
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.schedule import Extended, Vectored
from cotune_sw.operators import Convolution, Operator, Pool, Window

_REACH = 1.6  # a schedule whose rough count is this far behind the best is left out
_MOST_SCHEDULES = 60


class Grain(NamedTuple):
    """From `least` outputs on, each further `step` outputs along an axis cost the same."""

    step: int
    least: int


def tile_grain(window: Window, axis: int, tile: int) -> Grain:
    """Whole tiles of rows or columns, with an output between those that read padding."""
    sides = window.padding[2 * axis : 2 * axis + 2]
    return Grain(tile, max(tile, 1 + sum(math.ceil(it / window.stride[axis]) for it in sides)))


class Plan(Protocol):
    """An operator under a schedule. Making one raises `Unsupported` if they do not suit."""

    def kernel(self) -> Kernel: ...

    def rough_cycles(self) -> float: ...

    def grains(self) -> tuple[Grain | None, ...]: ...


def plan(operator: Operator, schedule: Extended) -> Plan:
    if isinstance(schedule, Vectored):
        from cotune_sw.vectors import vector_plan

        return vector_plan(operator, schedule)
    from cotune_sw.streams import stream_plan

    return stream_plan(operator, schedule)


def extended_schedules(operator: Operator, core: CoreConfig) -> list[Extended]:
    """The legal ones on this core, the most promising first."""
    candidates: list[Extended] = []
    if core.has_vectors:
        from cotune_sw.vectors.space import vector_schedules

        candidates += vector_schedules(operator, core)
    if core.has_streams:
        from cotune_sw.streams.space import stream_schedules

        candidates += stream_schedules(operator)
    cycles = {}
    for schedule in dict.fromkeys(candidates):
        with contextlib.suppress(Unsupported):
            cycles[schedule] = plan(operator, schedule).rough_cycles()
    limit = _REACH * min(cycles.values(), default=0)
    return sorted((it for it in cycles if cycles[it] <= limit), key=cycles.__getitem__)[
        :_MOST_SCHEDULES
    ]


def works_by_channel(operator: Convolution | Pool) -> bool:
    """Whether each output channel reads only the input channel of its own number."""
    channels = operator.input_shape.channels
    return isinstance(operator, Pool) or operator.groups == len(operator.weights) == channels


def even_parts(size: int, most: int) -> int:
    """The length of the fewest equal parts, none over `most`, that cover `size`."""
    return -(-size // -(-size // most))
