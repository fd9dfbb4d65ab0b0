"""Tables that make the epilogue match an int8 sum or difference and its lookups, bit for bit."""

import functools
from typing import NamedTuple

import numpy as np

from cotune_hw.slot.constants import TABLE_FRACTION_BITS, TABLE_ROW, TABLE_ROWS
from cotune_sw.kernel import Unsupported
from cotune_sw.operators import ADD_HEADROOM_BITS, Add, Rescale
from cotune_sw.operators.formulas.integer import Sum

_ONE = 1 << TABLE_FRACTION_BITS
_UNBOUNDED = 1 << 40
_VALUES = np.arange(TABLE_ROWS, dtype=np.uint8).view(np.int8)  # in the order of the table's rows


class Tables(NamedTuple):
    rows: bytes
    sum_zero_point: int


def epilogue_tables(
    before: np.ndarray, add: Add | Sum | None, own_operand: int, after: np.ndarray
) -> Tables:
    """For a lookup, an add and another lookup, whose entry `x + 128` is the result for x.

    `own_operand` says which of the add's inputs is the value that the accelerator computed.
    """
    activation = _VALUES.astype(np.int64)
    own, other = activation * _ONE, activation * 0
    add = _as_formula(add) if isinstance(add, Add) else add
    if add:
        operands = _solve(add)
        own, other = operands[own_operand], operands[1 - own_operand]
        activation = np.clip(activation, int(add.clamp.low), int(add.clamp.high))
    own = own[before[_VALUES.astype(np.int64) + 128].view(np.uint8)]
    activation = after[activation + 128].astype(np.int64)
    rows = np.zeros(TABLE_ROWS, np.int64)
    for name, column in {"own": own, "other": other, "activation": activation}.items():
        field = TABLE_ROW[name]
        if name != "activation" and np.abs(column).max() >= 1 << field.width - 1:
            raise Unsupported("the add's inputs are on too large a scale for the epilogue's tables")
        rows |= (column & (1 << field.width) - 1) << field.offset
    return Tables(rows.astype("<i8").tobytes(), add.zero_point if add else 0)


@functools.lru_cache(maxsize=1024)
def _as_formula(add: Add) -> Sum:
    assert add.input_rescales and add.rescale
    finish = add.rescale, add.output_zero_point, add.clamp
    return Sum("add", add.input_zero_points, *finish, add.input_rescales)


@functools.lru_cache(maxsize=1024)
def _solve(add: Sum) -> tuple[np.ndarray, np.ndarray]:
    """Tables for the two inputs, such that each of their sums rounds to the operator's result.

    Each pair of inputs bounds one sum from both sides. These are difference constraints, so
    Bellman-Ford relaxation finds a solution if there is one; the real-valued tables start it close.
    """
    lowest, highest = _sum_bounds(add)
    first, second = _nearest_table(add, 0), _nearest_table(add, 1)
    for _ in range(2 * TABLE_ROWS):
        first = np.minimum(first, (highest - second).min(axis=1))
        raised = np.maximum(second, (lowest - first[:, None]).max(axis=0))
        if np.array_equal(raised, second):
            return first, second
        second = raised
    raise Unsupported("no tables reproduce this add's rounding")


def _sum_bounds(add: Sum) -> tuple[np.ndarray, np.ndarray]:
    results = add.compute(*np.meshgrid(_VALUES, _VALUES, indexing="ij")).astype(np.int64)
    wanted = results - add.zero_point
    lowest = wanted * _ONE - _ONE // 2 + (wanted <= 0)
    highest = wanted * _ONE + _ONE // 2 - (wanted >= 0)
    return (
        np.where(results == add.clamp.low, -_UNBOUNDED, lowest),
        np.where(results == add.clamp.high, _UNBOUNDED, highest),
    )


def _nearest_table(add: Sum, operand: int) -> np.ndarray:
    sign = -1 if operand and add.type == "subtract" else 1
    scale = sign * _factor(add.input_rescales[operand]) * _factor(add.rescale)
    centred = _VALUES.astype(np.int64) - add.input_zero_points[operand]
    return np.rint(centred * scale * 2**ADD_HEADROOM_BITS * _ONE).astype(np.int64)


def _factor(rescale: Rescale) -> float:
    return float(rescale.multiplier[0]) * 2.0 ** (int(rescale.shift[0]) - 31)
