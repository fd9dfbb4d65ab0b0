"""From sums to outputs, on vectors. `cotune_sw.kernels.scalar.finish` derives the int8 forms."""

from collections.abc import Callable, Sequence

import numpy as np

from cotune_sw.c_text import literal
from cotune_sw.kernels.scalar.finish import Finish
from cotune_sw.kernels.schedule import Rescaling
from cotune_sw.kernels.vector.assembly import Code, Group, Operand
from cotune_sw.operators import Clamp, DType

MAGNITUDE = 0x7FFFFFFF
_NAN_CARRY = 0x7FFFFF  # added to a magnitude, it reaches the sign bit only from a NaN

# Gives a constant by its name: as a number, or after loading it into the group.
Constant = Callable[[str, Group], Operand]


def spare_groups(dtype: DType, form: Rescaling) -> int:
    """What `fetch_each` and `finish` need."""
    return 2 if dtype.is_floating else 4 if form == "general" else 3


def rough_operations(finish: Finish) -> int:
    """For each vector of sums, the store's included."""
    if finish.rescale is None:
        return {DType.FLOAT32.range: 1, Clamp(0, np.inf): 2}.get(finish.clamp, 7)
    return 21 if finish.form == "general" else 9 if _is_relu(finish) else 11


def constants_of(finish: Finish) -> dict[str, np.ndarray]:
    """The int32 numbers that `rescale` asks for, for each channel."""
    if finish.rescale is None or finish.form != "general":
        return finish.constants()
    shift = finish.rescale.shift.astype(np.int64)
    right = np.maximum(-shift, 0)
    return {
        "left": np.maximum(shift, 0),
        "multiplier": finish.rescale.multiplier,
        "mask": (1 << right) - 1,
        "right": right,
    }


def finish_sums(
    code: Code, finish: Finish, sums: Sequence[Group], spare: Sequence[Group], constant: Constant
) -> None:
    if finish.rescale is None:
        clamp_floats(code, finish.clamp, sums, spare)
        return
    rescale(code, finish, sums, spare, constant)
    # Clamping first keeps the zero point from overflowing.
    unadded = 0 if finish.form == "folded" else finish.zero_point
    code.each("vmax", sums, int(finish.clamp.low) - unadded)
    code.each("vmin", sums, int(finish.clamp.high) - unadded)
    if unadded:
        code.each("vadd", sums, unadded)


def rescale(
    code: Code, finish: Finish, sums: Sequence[Group], spare: Sequence[Group], constant: Constant
) -> None:
    if finish.form == "general":
        _rescale_by_definition(code, sums, spare, constant)
        return
    held, *signs = spare[:3]
    multiplier = constant("multiplier", held)
    code.each("vsll", sums, 2)
    code.each("vmulh", sums, multiplier)
    nudge = constant("nudge", held)
    # The product has the sum's sign. Under a ReLU, no rounding of a negative sum matters.
    for first in range(0, 0 if _is_relu(finish) else len(sums), 2):
        pairs = list(zip(sums[first:], signs, strict=False))
        for total, sign in pairs:
            code.apply("vsra", sign, total, 31)
        for total, sign in pairs:
            code.accumulate(total, sign, 2)
    code.each("vadd", sums, nudge)
    code.each("vsra", sums, constant("shift", held))


def _rescale_by_definition(
    code: Code, sums: Sequence[Group], spare: Sequence[Group], constant: Constant
) -> None:
    first, second, low, other = spare
    code.each("vsll", sums, constant("left", first))
    multiplier = constant("multiplier", second)
    for total in sums:
        code.apply("vmul", low, total, multiplier)
        code.apply("vmulh", total, total, multiplier)
        code.apply("vsrl", low, low, 30)
        code.apply("vadd", total, total, total)
        code.apply("vadd", low, low, 1)
        code.apply("vsrl", low, low, 1)
        code.apply("vadd", total, total, low)
    mask, right = constant("mask", first), constant("right", second)
    for total in sums:
        # It rounds up if twice the remainder, less two for a negative value, exceeds the mask.
        code.apply("vand", low, total, mask)
        code.apply("vsra", other, total, 31)
        code.apply("vsra", total, total, right)
        code.apply("vadd", low, low, other)
        code.move(other, mask)
        code.apply("vsra", other, other, 1)
        code.apply("vsub", low, other, low)
        code.apply("vsra", low, low, 31)
        code.apply("vsub", total, total, low)


def clamp_floats(code: Code, clamp: Clamp, values: Sequence[Group], spare: Sequence[Group]) -> None:
    """Keeps a NaN that arithmetic gave."""
    if clamp == Clamp(0, np.inf):
        code.each("vmax", values, 0)  # as integers, and such a NaN is positive
    elif clamp != DType.FLOAT32.range:
        for value in values:
            code.apply("vand", spare[0], value, MAGNITUDE)
            clamp_numbers(code, clamp, value, spare[0])


def clamp_numbers(code: Code, clamp: Clamp, value: Group, magnitude: Group) -> None:
    """Gives a NaN wherever `magnitude`, which it ruins, is that of one."""
    code.apply("vadd", magnitude, magnitude, _NAN_CARRY)
    for name, bound, limit in zip(("vfmax", "vfmin"), clamp, DType.FLOAT32.range, strict=True):
        if bound != limit:
            code.apply(name, value, value, literal(bound, DType.FLOAT32))
    code.apply("vsra", magnitude, magnitude, 31)
    code.apply("vor", value, value, magnitude)


def _is_relu(finish: Finish) -> bool:
    return finish.clamp.low >= finish.zero_point
