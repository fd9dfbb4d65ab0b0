"""Formulas of two int8 values, in the arithmetic of TensorFlow Lite Micro."""

from dataclasses import dataclass

import numpy as np

from cotune_hw.numbers import Clamp, DType
from cotune_sw.c_library import RESCALE_FUNCTION
from cotune_sw.c_text import clamp_code
from cotune_sw.fixed_point import ADD_HEADROOM_BITS, Rescale, apply_rescale
from cotune_sw.operators.formulas import Formula


@dataclass(frozen=True, eq=False)
class _Rescaled(Formula):
    """Makes a 32-bit number of its operands, and rescales that."""

    type: str
    input_zero_points: tuple[int, int]
    rescale: Rescale
    zero_point: int
    clamp: Clamp
    output_dtype = DType.INT8
    cycles = 30

    def helpers(self) -> list[str]:
        return [RESCALE_FUNCTION]

    def _centred(self, operands: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        pairs = zip(operands, self.input_zero_points, strict=True)
        return [operand.astype(np.int64) - zero_point for operand, zero_point in pairs]

    def _centring(self) -> str:
        return "a$ -= {}, b$ -= {};".format(*self.input_zero_points)

    def _finished(self, rescaled: np.ndarray) -> np.ndarray:
        return np.clip(rescaled + self.zero_point, *self.clamp)

    def _finishing(self, rescaled: str) -> list[str]:
        total = f"int32_t y$ = ({rescaled}) + {self.zero_point};"
        return [total, clamp_code("y$", self.clamp, DType.INT8)]


@dataclass(frozen=True, eq=False)
class Sum(_Rescaled):
    """`add`, exactly as the operator `Add` does it, or `subtract`."""

    input_rescales: tuple[Rescale, Rescale]

    def table(self) -> np.ndarray:
        """What each value of each operand contributes."""
        centred = self._centred((np.arange(-128, 128),) * 2)
        first, second = (
            apply_rescale(values << ADD_HEADROOM_BITS, rescale)
            for values, rescale in zip(centred, self.input_rescales, strict=True)
        )
        return np.concatenate([first, -second if self.type == "subtract" else second])

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        table, (first, second) = self.table(), (it.astype(np.int16) for it in operands)
        return self._finished(apply_rescale(table[first + 128] + table[second + 384], self.rescale))

    def statements(self) -> list[str]:
        lookups = ["a$ = table[a$ + 128];", "b$ = table[b$ + 384];"]
        return [*lookups, *self._finishing(_call("a$ + b$", self.rescale))]


@dataclass(frozen=True, eq=False)
class Product(_Rescaled):
    def compute(self, *operands: np.ndarray) -> np.ndarray:
        first, second = self._centred(operands)
        return self._finished(apply_rescale(first * second, self.rescale))

    def statements(self) -> list[str]:
        return [self._centring(), "a$ *= b$;", *self._finishing(_call("a$", self.rescale))]


@dataclass(frozen=True, eq=False)
class Prelu(_Rescaled):
    """A product where the first operand is negative, and elsewhere that operand alone."""

    positive_rescale: Rescale

    def compute(self, *operands: np.ndarray) -> np.ndarray:
        value, slope = self._centred(operands)
        below = apply_rescale(value * slope, self.rescale)
        above = apply_rescale(value, self.positive_rescale)
        return self._finished(np.where(value < 0, below, above))

    def statements(self) -> list[str]:
        below, above = _call("a$ * b$", self.rescale), _call("a$", self.positive_rescale)
        return [self._centring(), *self._finishing(f"a$ < 0 ? {below} : {above}")]


def _call(value: str, rescale: Rescale) -> str:
    return f"LOCAL(rescale)({value}, {rescale.multiplier[0]}, {rescale.shift[0]})"
