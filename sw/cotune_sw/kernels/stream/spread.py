"""Scalar kernels of moves and of functions of single values, in one part for each core."""

import math
from dataclasses import replace

import numpy as np

from cotune_sw.c_text import as_helper, lines
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.loops import locate
from cotune_sw.kernels.plan import SPECIALISERS, Plan
from cotune_sw.kernels.scalar.copy import WORD, CopyPlan
from cotune_sw.kernels.schedule import SCALAR, Spread, Unrolled
from cotune_sw.kernels.stream.forking import FORK_CYCLES, forked_kernel
from cotune_sw.operators import Copy, Elementwise, Move, Operand
from cotune_sw.shapes import Loop

_BUS_CYCLES = 0.2  # for each byte that is read or written, when several cores ask at once
_PARTS_OF_A_CORE = 8  # of a move, so that the cores' shares are nearly equal
_MOST_PARTS = 4096


class SpreadMap(Plan[Elementwise, Spread]):
    """Each core takes a range of the outermost axis. The last may overlap the one before."""

    def __init__(self, operator: Elementwise, schedule: Spread) -> None:
        super().__init__(operator, schedule)
        merged, self._outer = operator.merged(), operator.loops()[0]
        if self._outer.turns < schedule.cores:
            raise Unsupported(f"{self._outer.turns} rows are too few for {schedule.cores} cores")
        self._rows = math.ceil(self._outer.turns / schedule.cores)
        operands = (Operand(it.dtype, it.shape).cropped(0, self._rows) for it in merged.operands)
        part = replace(merged, operands=tuple(operands))
        self._part = SPECIALISERS[Elementwise, SCALAR].plans[Unrolled](part, Unrolled(4))

    def kernel(self) -> Kernel:
        operator, part = self.operator, self._part.kernel()
        addresses, constants = locate(operator.operands, part.constants)
        dtypes = (operator.output.dtype, *(it.dtype for it in operator.operands))
        arguments = (
            f"(char *){address} + row * {step * dtype.size_bytes}"
            for address, step, dtype in zip(
                ["output", *addresses], self._outer.steps, dtypes, strict=True
            )
        )
        body = lines(
            f"int row = MIN(core * {self._rows}, {self._outer.turns - self._rows});",
            f"LOCAL(part)({', '.join(arguments)}, constants, 0);",
        )
        own = as_helper("part", part.source)
        inputs, cores = len(operator.inputs), self.schedule.cores
        return forked_kernel(operator.type, inputs, cores, body, constants, [own])

    def rough_cycles(self) -> float:
        forms = (self.operator.output, *self.operator.inputs)
        on_bus = _BUS_CYCLES * sum(math.prod(it.shape) * it.dtype.size_bytes for it in forms)
        return FORK_CYCLES + max(self._part.rough_cycles(), on_bus)


class SpreadCopy(Plan[Copy, Spread]):
    """Each core takes a range of every move's starts."""

    def kernel(self) -> Kernel:
        operator, cores, constants = self.operator, self.schedule.cores, bytearray()
        plan = CopyPlan(operator, Unrolled(8))
        moves = (_in_parts(it, cores * _PARTS_OF_A_CORE) for it in operator.moves)
        body = lines(*(plan.move_code(it, constants, cores) for it in moves))
        inputs = len(operator.inputs)
        return forked_kernel(operator.type, inputs, cores, body, bytes(constants), [WORD])

    def rough_cycles(self) -> float:
        operator = self.operator
        on_bus = 2 * _BUS_CYCLES * math.prod(operator.shape) * operator.dtype.size_bytes
        return FORK_CYCLES + max(operator.rough_cycles / self.schedule.cores, on_bus)


def _in_parts(move: Move, wanted: int) -> Move:
    """With turns of its outer loops as starts, until it has that many."""
    while move.loops and len(move.starts) < wanted:
        (turns, steps), *inner = move.loops
        least = min(math.ceil(wanted / len(move.starts)), turns)
        counts = range(least, min(turns, _MOST_PARTS) + 1)
        if not (parts := next((it for it in counts if turns % it == 0), 0)):
            break
        offsets = np.outer(np.arange(parts) * (turns // parts), steps).astype(np.int32)
        rest = [Loop(turns // parts, steps)] * (parts < turns)
        move = Move(move.source, (*rest, *inner), (move.starts[:, None] + offsets).reshape(-1, 2))
    return move
