"""The inner loops of a GEMM: a vector of weights times one input for each vector of sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cotune_sw.c_text import braces, lines, rolled_loop
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.plan import Grain, Grains, Plan
from cotune_sw.kernels.scalar.matrix_product import each_batch
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector.assembly import (
    MACRO,
    Code,
    Group,
    allocate,
    beats,
    check_length,
    load_cycles,
)
from cotune_sw.operators import DType, MatrixProduct

_LATENCY = {DType.INT8: 5, DType.FLOAT32: 7}
_MOST_STATEMENTS = 600  # in a turn; more would overflow the instruction cache


class Axis(NamedTuple):
    turns: int
    step: int  # of the input, in elements


@dataclass(frozen=True)
class Products:
    """Its C reads `in`, and moves `weights` on by `weight_step` elements for each term."""

    schedule: Vectored
    dtype: DType
    offsets: Sequence[int]  # of each sum's input
    axes: Sequence[Axis]  # outermost first
    weight_step: int

    def __post_init__(self) -> None:
        check_length(self.schedule, self.schedule.length)
        turns, unroll = self.axes[-1].turns, self.schedule.unroll
        if turns % unroll:
            raise Unsupported(f"a loop of {turns} turns cannot be unrolled {unroll} times")
        if 2 * unroll * len(self.offsets) > _MOST_STATEMENTS:
            raise Unsupported("a turn of the inner loop is too long")

    def code(self, sums: Sequence[Group], spare: Sequence[Group]) -> str:
        code, unroll = Code(self.schedule, self.dtype), self.schedule.unroll
        *outer, inner = self.axes
        places = [offset + term * inner.step for term in range(unroll) for offset in self.offsets]

        def read(index: int) -> None:
            if index < len(places):
                code.add(f"{self.dtype.accumulator.c_type} x{index} = at[{places[index]}];")

        def multiply(term: int, weights: Group) -> None:
            for index, total in enumerate(sums, term * len(sums)):
                read(index + 1)
                code.accumulate(total, weights, f"x{index}")

        read(0)
        addresses = [f"weights + {term * self.weight_step}" for term in range(unroll)]
        code.fetch_each(addresses, spare, multiply)
        code.add(
            f"at += {unroll * inner.step}, weights += {unroll * self.weight_step};", "PIN(at);"
        )
        start = "".join(f" + turn{index} * {axis.step}" for index, axis in enumerate(outer))
        body = lines(
            f"__typeof__(in) at = in{start}, end = at + {inner.turns * inner.step};",
            braces("do", str(code), tail="while (at != end);"),
        )
        for index, axis in reversed(list(enumerate(outer))):
            body = rolled_loop(f"turn{index}", axis.turns, body)
        return body

    def rough_cycles(self) -> float:
        schedule, sums = self.schedule, len(self.offsets)
        each, latency = beats(schedule, schedule.length), _LATENCY[self.dtype]
        widens = self.dtype.size_bytes == 1
        fetching = each + math.ceil(each / 4) * widens
        lanes = max(sums * each + fetching, latency) + (1 + widens) * latency / schedule.unroll
        core = 2 * sums + load_cycles(self.dtype, schedule.length) + widens + 3 / schedule.unroll
        runs = math.prod(axis.turns for axis in self.axes[:-1])
        return runs * (self.axes[-1].turns * max(lanes, core) + 4)


class MatrixPlan(Plan[MatrixProduct, Vectored]):
    """Vectors run along the rows of the right matrix, which is read in place."""

    def __init__(self, operator: MatrixProduct, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        m, k, n = operator.sizes
        if schedule.rows > m or schedule.length > n:
            raise Unsupported("the block is larger than the output")
        self._sums, self._spare = allocate(schedule, schedule.rows, 2)
        offsets = range(0, schedule.rows * k, k)
        self._products = Products(schedule, operator.dtype, offsets, [Axis(k, 1)], n)

    def kernel(self) -> Kernel:
        (m, k, n), schedule = self.operator.sizes, self.schedule
        code = Code(schedule, DType.FLOAT32)
        code.add(
            f"int y = MIN(next_y, {m - schedule.rows}), x = MIN(next_x, {n - schedule.length});"
        )
        code.add(f"const float *in = left + y * {k}, *weights = right + x;")
        code.set_length(schedule.length)
        for total in self._sums:
            code.move(total, 0)
        code.add(self._products.code(self._sums, self._spare))
        code.store_elements(
            self._sums, [f"out + (y + {y}) * {n} + x" for y in range(schedule.rows)]
        )
        blocks = rolled_loop("next_y", m, str(code), step=schedule.rows)
        return each_batch(
            self.operator, rolled_loop("next_x", n, blocks, step=schedule.length), [MACRO]
        )

    def rough_cycles(self) -> float:
        (m, _, n), schedule = self.operator.sizes, self.schedule
        blocks = math.ceil(m / schedule.rows) * math.ceil(n / schedule.length)
        ends = schedule.rows * (beats(schedule, schedule.length) + 6 + schedule.length / 2)
        return math.prod(self.operator.batches) * blocks * (self._products.rough_cycles() + ends)

    def grains(self) -> Grains:
        rows = self.schedule.rows if self.operator.slices_matrices else 1
        return Grain(rows, rows), None, None
