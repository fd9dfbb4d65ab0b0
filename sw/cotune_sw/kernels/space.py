"""The schedule space of each operator."""

import contextlib
import functools
import heapq
import math

from cotune_hw.config import CoreConfig
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.convolution_space import convolution_schedules
from cotune_sw.kernels.extended import extended_schedules
from cotune_sw.kernels.pool import check_pool
from cotune_sw.kernels.schedule import Naive, Pooled, Schedule, Unrolled
from cotune_sw.kernels.traits import rescaling_of, rough_cycles
from cotune_sw.operators import Convolution, Operator, Pool, Softmax, Standalone


def naive_schedule(operator: Operator) -> Schedule:
    """The baseline that tuning is compared with."""
    return Naive()


def schedules(operator: Operator, core: CoreConfig | None = None) -> list[Schedule]:
    """Legal schedules other than the naive one, the most promising first.

    Without a `core`, only those that every core runs.
    """
    plain = _plain_schedules(operator)
    if not (extended := core and extended_schedules(operator, core)):
        return plain
    return list(heapq.merge(extended, plain, key=functools.partial(rough_cycles, operator)))


def _plain_schedules(operator: Operator) -> list[Schedule]:
    count = math.prod(operator.input_shape)
    match operator:
        case Convolution():
            return convolution_schedules(operator)
        case Pool():
            return _pool_schedules(operator)
        case Softmax():
            return [Unrolled(4), Unrolled(1)]
        case Standalone():
            return [Unrolled(8), Unrolled(4)]
        case _:
            rescaling = rescaling_of(operator)
            unrolls = (16, 8, 32) if count >= 1024 else (4, 8, 1)
            return [Unrolled(unroll, rescaling) for unroll in unrolls]


def _pool_schedules(operator: Pool) -> list[Schedule]:
    channels = operator.input_shape.channels
    found: dict[Schedule, None] = {}
    for taps in ("window", "one"):
        for most in (16, 8, 4):
            schedule = Pooled(math.ceil(channels / math.ceil(channels / most)), taps)
            with contextlib.suppress(Unsupported):
                check_pool(operator, schedule)
                found[schedule] = None
    return list(found)
