"""From a sum to an output: exact int8 rescaling in three forms, and the clamp.

The reference rounds twice: v = (sum * multiplier + 2^30) >> 31, then v / 2^r with halves away
from zero. With u = (4 * sum * multiplier) >> 32, which is one `mulh`, v is (u + 1) >> 1, and the
result is (u + 1 + 2^r - 2 * (sum < 0)) >> (r + 1). That is the `short` form. It needs r >= 1 and
4 * sum within 32 bits. The `folded` form adds the zero point in the same constant, which needs
room for it. The `general` form is the definition, in 64 bits.
"""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from cotune_sw.c_library import RESCALE_FUNCTION
from cotune_sw.c_text import clamp_code
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.machine import MULTIPLY_LATENCY
from cotune_sw.kernels.scalar.straight_line import StraightLine
from cotune_sw.kernels.schedule import Rescaling
from cotune_sw.operators import Add, Clamp, Convolution, DType, Rescale

_SUM_LIMIT = 2**29
_LONGEST_SHIFT = {"short": 29, "folded": 21}


def cheapest_rescaling(rescale: Rescale | None, largest_sum: int) -> Rescaling:
    """The cheapest form that is exact for every sum up to this magnitude."""
    if rescale is None or largest_sum >= _SUM_LIMIT:
        return "general"
    right = _right_shifts(rescale)
    if right.min() < 1 or right.max() > _LONGEST_SHIFT["short"]:
        return "general"
    return "folded" if right.max() <= _LONGEST_SHIFT["folded"] else "short"


def check_rescaling(wanted: Rescaling, cheapest: Rescaling) -> None:
    forms = get_args(Rescaling)
    if forms.index(wanted) > forms.index(cheapest):
        raise Unsupported(
            f"{wanted} rescaling is not exact for this layer; {cheapest} is the cheapest that is"
        )


def _right_shifts(rescale: Rescale) -> np.ndarray:
    # A multiplier of zero gives zero with any shift.
    return np.where(rescale.multiplier == 0, 1, -rescale.shift.astype(np.int64))


@dataclass(frozen=True)
class Finish:
    """What happens to each sum. `rescale` is None in float32."""

    clamp: Clamp
    rescale: Rescale | None
    zero_point: int
    form: Rescaling

    @staticmethod
    def of(operator: Convolution | Add, form: Rescaling) -> "Finish":
        return Finish(operator.clamp, operator.rescale, operator.output_zero_point, form)

    @property
    def helper(self) -> str:
        """C that the statements call."""
        return RESCALE_FUNCTION if self.rescale and self.form == "general" else ""

    @property
    def constant_names(self) -> tuple[str, ...]:
        if self.rescale is None:
            return ()
        return (
            ("multiplier", "shift") if self.form == "general" else ("multiplier", "nudge", "shift")
        )

    def constants(self) -> dict[str, np.ndarray]:
        """The int32 numbers that the statements need, by name, for each channel."""
        if self.rescale is None:
            return {}
        if self.form == "general":
            return {"multiplier": self.rescale.multiplier, "shift": self.rescale.shift}
        right = _right_shifts(self.rescale)
        nudge = 1 + (1 << right) + (self.form == "folded") * (self.zero_point << (right + 1))
        return {"multiplier": self.rescale.multiplier, "nudge": nudge, "shift": right + 1}

    def write(self, code: StraightLine, total: str, place: str, suffix: str = "") -> None:
        """Stores the output for the sum `total`. Each constant is in the variable name + suffix."""
        if self.rescale is None:
            code.emit(clamp_code(total, self.clamp, DType.FLOAT32), total, changes=total)
        elif self.form == "general":
            operands = (total, f"multiplier{suffix}", f"shift{suffix}")
            code.assign(total, f"LOCAL(rescale)({', '.join(operands)})", *operands)
            self._add_zero_point(code, total)
            self._saturate(code, total, "<>")
        else:
            self._write_short(code, total, suffix)
        code.emit(f"{place} = {total};", total)

    def _write_short(self, code: StraightLine, total: str, suffix: str) -> None:
        multiplier, nudge, shift = (name + suffix for name in ("multiplier", "nudge", "shift"))
        # Under a ReLU a negative sum gives what zero gives, and the test would be a coin toss.
        is_relu = self.clamp.low == self.zero_point
        sign = code.assign(f"{total}_sign", f"{total} {'> 0' if is_relu else '>> 31'}", total)
        if is_relu:
            code.assign(total, f"{total} * {sign}", total, sign, latency=MULTIPLY_LATENCY)
        code.assign(total, f"{total} * 4", total)
        product = f"MULTIPLY_HIGH({total}, {multiplier})"
        code.assign(total, product, total, multiplier, latency=MULTIPLY_LATENCY)
        if not is_relu:
            code.assign(sign, f"2 * {sign} + {nudge}", sign, nudge)
            nudge = sign
        code.assign(total, f"({total} + {nudge}) >> {shift}", total, nudge, shift)
        if self.form == "short":
            self._add_zero_point(code, total)
        self._saturate(code, total, ">" if is_relu else "<>")

    def _add_zero_point(self, code: StraightLine, total: str) -> None:
        if self.zero_point:
            code.assign(total, f"{total} + {self.zero_point}", total)

    def _saturate(self, code: StraightLine, total: str, signs: str) -> None:
        # The pin keeps this a branch that is not taken; the compiler's own choice is taken.
        for sign in signs:
            bound = int(self.clamp.low if sign == "<" else self.clamp.high)
            text = f"if (RARELY({total} {sign} {bound})) {{ {total} = {bound}; PIN({total}); }}"
            code.emit(text, total, changes=total)
