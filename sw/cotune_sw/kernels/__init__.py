"""Software specialisers: C for one operator's exact shape, under a schedule."""

from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels import convolution, elementwise, extended, pool, softmax, winograd
from cotune_sw.kernels.block_plan import as_column
from cotune_sw.kernels.passes import PassPlan
from cotune_sw.kernels.schedule import (
    Block,
    Naive,
    Passes,
    Pooled,
    Schedule,
    Streamed,
    Tiled,
    Unrolled,
    Vectored,
    Winograd,
)
from cotune_sw.kernels.space import naive_schedule, schedules
from cotune_sw.operators import (
    Add,
    Convolution,
    Lookup,
    Operator,
    Pool,
    Reshape,
    Softmax,
    Standalone,
)

__all__ = [
    "Block",
    "Naive",
    "Passes",
    "Pooled",
    "Schedule",
    "Streamed",
    "Tiled",
    "Unrolled",
    "Vectored",
    "Winograd",
    "generate",
    "naive_schedule",
    "schedules",
]


def generate(operator: Operator, schedule: Schedule) -> Kernel:
    """Raises `Unsupported` if the schedule does not suit the operator."""
    match operator, schedule:
        case _, Vectored() | Streamed():
            return extended.plan(operator, schedule).kernel()
        case Convolution(), Naive():
            return convolution.naive_convolution(operator)
        case Convolution(), Tiled(passes=Passes()):
            return PassPlan(as_column(operator), schedule).kernel()
        case Convolution(), Tiled():
            return convolution.tiled_convolution(operator, schedule)
        case Convolution(), Winograd():
            return winograd.WinogradPlan(operator, schedule).kernel()
        case Pool(), Naive():
            return pool.naive_pool(operator)
        case Pool(), Pooled():
            return pool.blocked_pool(operator, schedule)
        case Add(), Naive():
            return elementwise.naive_add(operator)
        case Add(), Unrolled():
            return elementwise.unrolled_add(operator, schedule)
        case Lookup(), Naive():
            return elementwise.naive_lookup(operator)
        case Lookup(), Unrolled():
            return elementwise.unrolled_lookup(operator, schedule)
        case Reshape(), Naive():
            return elementwise.naive_reshape(operator)
        case Reshape(), Unrolled():
            return elementwise.unrolled_reshape(operator, schedule)
        case Softmax(), Naive() | Unrolled():
            return softmax.softmax_kernel(operator, schedule)
        case Standalone(), Naive():
            return operator.kernel(None)
        case Standalone(), Unrolled():
            return operator.kernel(schedule.unroll)
    raise Unsupported(f"{schedule!r} is no schedule for a {operator.type} layer")
