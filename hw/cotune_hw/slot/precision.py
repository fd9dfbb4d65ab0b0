"""What the built-in accelerators compute in, for each number type of a network."""

from typing import Any, NamedTuple

from cotune_hw.numbers import DType
from cotune_hw.slot.constants import ConstantsParser
from cotune_hw.slot.floating.epilogue import BiasAdder, FloatConstantsParser, ResidualAdder
from cotune_hw.slot.requantiser import Requantiser
from cotune_hw.slot.table_adder import TableAdder


class Precision(NamedTuple):
    """The type of each operand, and the epilogue's blocks for them."""

    input: DType
    weight: DType
    output: DType
    parser: Any  # unpacks the constants
    scaler: Any  # turns one lane's sums into outputs
    adder: Any  # adds one lane's residual
    packs: bool = False  # two products fit one DSP

    @property
    def accumulator(self) -> DType:
        return self.input.accumulator


INT8, FLOAT32 = DType.INT8, DType.FLOAT32
PRECISIONS: dict[str, Precision] = {
    INT8: Precision(INT8, INT8, INT8, ConstantsParser, Requantiser, TableAdder, packs=True),
    FLOAT32: Precision(FLOAT32, FLOAT32, FLOAT32, FloatConstantsParser, BiasAdder, ResidualAdder),
}


def precision_of(dtype: str) -> Precision:
    if dtype not in PRECISIONS:
        raise ValueError(f"dtype is {dtype}; it must be one of {', '.join(PRECISIONS)}")
    return PRECISIONS[dtype]
