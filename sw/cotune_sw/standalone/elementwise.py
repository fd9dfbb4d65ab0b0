"""One formula applied to every element of operands that broadcast as NumPy's do."""

from __future__ import annotations

import abc
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune_sw.kernel import Kernel
from cotune_sw.kernels.c_text import lines
from cotune_sw.operators import DType, Shape, Standalone, image_shape
from cotune_sw.standalone.loops import Loop, nest, step_function

_ELEMENT = {DType.INT8: "int8_t", DType.UINT8: "uint8_t", DType.FLOAT32: "float"}
_MOST_UNROLLED_CYCLES = 160  # of one turn: more would spill registers


class Formula(abc.ABC):
    """A function of one or two values, in NumPy and in C."""

    type: str
    output_dtype: DType
    cycles = 20  # roughly, for one value

    @abc.abstractmethod
    def compute(self, *operands: np.ndarray) -> np.ndarray:
        """The right result."""

    @abc.abstractmethod
    def statements(self) -> list[str]:
        """C that reads `a$` and `b$`, and leaves the result in `y$`."""

    def error(self, result: np.ndarray, *operands: np.ndarray) -> np.ndarray | float:
        """How far a correct kernel may lie from `result`."""
        return 0.0

    def helpers(self) -> list[str]:
        """C that the statements call."""
        return []

    def table(self) -> np.ndarray:
        """int32 values that the statements read as `table`."""
        return np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class Operand:
    """An input of the layer, or with `values` a constant. It has as many axes as the output."""

    dtype: DType
    shape: tuple[int, ...]
    values: np.ndarray | None = None

    def cropped(self, axis: int, size: int) -> Operand:
        """With no more than `size` along an axis."""
        shape = (*self.shape[:axis], min(self.shape[axis], size), *self.shape[axis + 1 :])
        if self.values is None:
            return Operand(self.dtype, shape)
        return Operand(self.dtype, shape, self.values.reshape(self.shape)[tuple(map(slice, shape))])


def values_of(operands: Sequence[Operand], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An array for each operand, given one for each that is no constant."""
    remaining = iter(inputs)
    return [
        (next(remaining) if it.values is None else it.values).reshape(it.shape) for it in operands
    ]


def locate(operands: Sequence[Operand], constants: bytes = b"") -> tuple[list[str], bytes]:
    """C for each operand's address, and `constants` with the constant operands behind them."""
    addresses, inputs = [], itertools.count()
    for operand in operands:
        if operand.values is None:
            addresses.append(f"input{next(inputs)}")
        else:
            addresses.append(f"(const void *)((const char *)constants + {len(constants)})")
            constants += operand.values.tobytes() + bytes(-operand.values.nbytes % 4)
    return addresses, constants


@dataclass(frozen=True, eq=False)
class Elementwise(Standalone):
    """Activations in float32, arithmetic with broadcasting, and changes of number type."""

    formula: Formula
    operands: tuple[Operand, ...]

    @property
    def type(self) -> str:  # type: ignore[override]
        return self.formula.type

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        dtypes = (self.formula.output_dtype, *(operand.dtype for operand in self.operands))
        return DType.FLOAT32 if DType.FLOAT32 in dtypes else DType.INT8

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(operand.shape for operand in self.operands))

    @property
    def input_shape(self) -> Shape:
        return image_shape(self.shape)

    @property
    def inputs(self) -> tuple[tuple[DType, int], ...]:
        return tuple((it.dtype, math.prod(it.shape)) for it in self.operands if it.values is None)

    @property
    def output(self) -> tuple[DType, int]:
        return self.formula.output_dtype, math.prod(self.shape)

    @property
    def rough_cycles(self) -> int:
        return self.formula.cycles * math.prod(self.shape)

    @property
    def rows(self) -> int:
        return self._merged().shape[0]

    def with_rows(self, rows: int) -> Elementwise:
        return replace(self, operands=tuple(it.cropped(0, rows) for it in self._merged().operands))

    def compute(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return self.formula.compute(*values_of(self.operands, inputs))

    def error(self, inputs: Sequence[np.ndarray], result: np.ndarray) -> np.ndarray:
        error = self.formula.error(result.reshape(self.shape), *values_of(self.operands, inputs))
        return np.broadcast_to(error, self.shape)

    def kernel(self, unroll: int | None) -> Kernel:
        table = self.formula.table().astype(np.int32).tobytes()
        addresses, constants = locate(self.operands, table)
        setup = [
            "const int32_t *table = constants;" if table else "",
            f"{_ELEMENT[self.formula.output_dtype]} *restrict out = output;",
        ]
        names, loads = "ab"[: len(self.operands)], []
        sources = zip(names, self.operands, addresses, strict=True)
        for position, (name, operand, address) in enumerate(sources, 1):
            setup.append(f"const {_ELEMENT[operand.dtype]} *{name} = {address};")
            value_type = "float" if operand.dtype is DType.FLOAT32 else "int32_t"
            loads.append(f"{value_type} {name}$ = {{{position}}};")
        statements = [*loads, *self.formula.statements(), "{0} = y$;"]
        unroll = max(min(unroll or 1, _MOST_UNROLLED_CYCLES // self.formula.cycles), 1)
        body = lines(*setup, nest(self.loops(), ["out", *names], statements, unroll))
        title = f"{self.type}, {math.prod(self.shape)} values"
        return Kernel(
            step_function(title, len(self.inputs), body, self.formula.helpers()), constants
        )

    def _merged(self) -> Elementwise:
        """With one axis for each run of axes along which the same operands vary."""
        axes: list[list[int]] = []
        for sizes in zip(*(operand.shape for operand in self.operands), strict=True):
            if axes and [size > 1 for size in sizes] == [size > 1 for size in axes[-1]]:
                axes[-1] = [a * b for a, b in zip(axes[-1], sizes, strict=True)]
            elif max(sizes) > 1:
                axes.append(list(sizes))
        shapes = zip(*(axes or [[1] * len(self.operands)]), strict=True)
        operands = (replace(it, shape=s) for it, s in zip(self.operands, shapes, strict=True))
        return replace(self, operands=tuple(operands))

    def loops(self) -> list[Loop]:
        """Outermost first, with steps for the output and then each operand."""
        merged = self._merged()
        shapes = [merged.shape, *(operand.shape for operand in merged.operands)]
        return [
            Loop(turns, tuple(math.prod(it[axis + 1 :]) * (it[axis] > 1) for it in shapes))
            for axis, turns in enumerate(merged.shape)
        ]
