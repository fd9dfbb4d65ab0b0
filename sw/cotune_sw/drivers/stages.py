"""Matches a step's stages, in their order, to what the epilogue does.

The int8 epilogue is a table, a sum with another tensor or a difference, and a table, so it takes
any stages that amount to that. The float32 one has only the sum. Any function from a byte to a byte
is a table; other operators register with `fuse`.
"""

import functools
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cotune_sw.kernel import Unsupported
from cotune_sw.operators import Add, Elementwise, Operator
from cotune_sw.operators.formulas.integer import Sum

_UNCHANGED = np.arange(-128, 128, dtype=np.int8)


@dataclass(frozen=True, eq=False)
class Stages:
    """The stages so far. Entry `x + 128` of a table is the result for x."""

    before: np.ndarray = field(default_factory=_UNCHANGED.copy)
    add: Add | Sum | None = None
    own_operand: int = 0  # which of the add's inputs the accelerator computed
    after: np.ndarray = field(default_factory=_UNCHANGED.copy)

    def looked_up(self, table: np.ndarray) -> Self:
        return replace(self, after=table.astype(np.int8)[self.after.astype(np.int16) + 128])

    def added(self, add: Add | Sum, own_operand: int) -> "Stages":
        if self.add:
            raise Unsupported("the epilogue adds only one other tensor")
        return Stages(self.after, add, own_operand)


@functools.singledispatch
def fuse(operator: Operator, stages: Stages, own_operand: int) -> Stages:
    """The stages with one more, whose input number `own_operand` is their result."""
    return _tabled(operator, stages)


def _tabled(operator: Operator, stages: Stages) -> Stages:
    if [it.dtype.size_bytes for it in (*operator.inputs, operator.output)] != [1, 1]:
        raise Unsupported(f"the epilogue has no {operator.type} stage")
    table = operator.each_value(_UNCHANGED.view(operator.inputs[0].dtype.numpy))
    return stages.looked_up(table.view(np.int8))


@fuse.register
def _(operator: Add, stages: Stages, own_operand: int) -> Stages:
    return stages.added(operator, own_operand)


@fuse.register
def _(operator: Elementwise, stages: Stages, own_operand: int) -> Stages:
    if isinstance(operator.formula, Sum) and operator.inputs == (operator.output,) * 2:
        return stages.added(operator.formula, own_operand)
    return _tabled(operator, stages)
