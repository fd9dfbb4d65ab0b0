"""The keys of a network YAML file."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
)

from cotune.graph import limits
from cotune.problems import quote
from cotune.readers.yaml.document import Format, Name, Section
from cotune_sw.operators import UNIT, Padding, Pair

LEAKY_SLOPE = float(np.float32(0.1))
Size = Annotated[int, Field(ge=1, le=limits.TENSOR_ELEMENTS)]
_SIZES = TypeAdapter(list[Size])
_Margin = Annotated[int, Field(ge=0, le=limits.TENSOR_ELEMENTS)]
_MARGINS = TypeAdapter(list[_Margin])


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _numbers(value: object, parser: TypeAdapter[list[int]], count: int, forms: str) -> list[int]:
    """`count` numbers, from one number for all, one for each axis or one for each."""
    try:
        numbers = parser.validate_python(_listed(value))
    except ValidationError:
        numbers = []
    if len(numbers) not in (1, 2, count):
        raise ValueError(f"{quote(value)} should be {forms}")
    return [number for number in numbers for _ in range(count // len(numbers))]


def _pair(value: object) -> Pair:
    return Pair(*_numbers(value, _SIZES, 2, "a whole number from 1, or [height, width]"))


def _pool_kernel(value: object) -> Pair | str:
    forms = "global, a whole number from 1, or [height, width]"
    return "global" if value == "global" else Pair(*_numbers(value, _SIZES, 2, forms))


def _padding(value: object) -> Padding | str:
    if value in ("same", "valid"):
        return str(value)
    forms = "same, valid, a whole number, [rows, columns] or [top, bottom, left, right]"
    return Padding(*_numbers(value, _MARGINS, 4, forms))


# The forms that the validators take, for the JSON Schema.
_PairForms = Size | tuple[Size] | tuple[Size, Size]
_PoolForms = Literal["global"] | _PairForms
_PaddingForms = (
    Literal["same", "valid"]
    | _Margin
    | tuple[_Margin]
    | tuple[_Margin, _Margin]
    | tuple[_Margin, _Margin, _Margin, _Margin]
)
_Shape = Annotated[list[int], Field(min_length=1, max_length=3)]
_Sources = Annotated[list[Name], BeforeValidator(_listed, Name | list[Name])]

Sizes = Annotated[Pair, PlainValidator(_pair, _PairForms)]
Margins = Annotated[Padding | Literal["same", "valid"], PlainValidator(_padding, _PaddingForms)]


class Input(Section):
    height: Size
    width: Size
    channels: Size


class Entry(Section):
    """What every layer has."""

    type: Annotated[str, AfterValidator(str.lower)]
    name: Name | None = None
    sources: _Sources | None = Field(None, alias="from")
    input: Input | None = None
    count: Annotated[int, Field(ge=1, le=limits.INSTANCES)] | None = None


class Activated(Entry):
    activation: Literal["none", "relu", "relu6", "leaky_relu", "sigmoid", "tanh", "hard_swish"] = (
        "none"
    )


def parameters_of(activation: str) -> tuple[float, ...]:
    return (LEAKY_SLOPE,) if activation == "leaky_relu" else ()


class Sliding(Activated):
    kernel: Sizes
    stride: Sizes = UNIT
    dilation: Sizes = UNIT
    padding: Margins = "same"


class ConvEntry(Sliding):
    filters: Size
    groups: Size = 1


class DepthwiseEntry(Sliding):
    multiplier: Size = 1


class DenseEntry(Activated):
    units: Size


class AddEntry(Activated):
    """Its two operands are named by `from`."""


class PoolEntry(Activated):
    type: Literal["maxpool", "avgpool"]
    kernel: Annotated[Pair | Literal["global"], PlainValidator(_pool_kernel, _PoolForms)]
    stride: Sizes | None = None
    padding: Margins = "valid"


class SoftmaxEntry(Entry):
    """Over the last axis."""


class LayerNormEntry(Activated):
    """Over the last axis."""

    epsilon: Annotated[float, Field(ge=0, le=1)] = 1e-5


class MatmulEntry(Activated):
    """Its two operands are named by `from`. Their last two axes are rows and columns."""

    transpose: bool = False  # the second operand


class ReshapeEntry(Entry):
    shape: Annotated[_Shape, BeforeValidator(_listed, int | _Shape)] = [-1]  # noqa: RUF012


LAYER_TYPES: dict[str, TypeAdapter[Any]] = {
    "conv": TypeAdapter(ConvEntry),
    "depthwise": TypeAdapter(DepthwiseEntry),
    "dense": TypeAdapter(DenseEntry),
    "add": TypeAdapter(AddEntry),
    "maxpool": TypeAdapter(PoolEntry),
    "avgpool": TypeAdapter(PoolEntry),
    "softmax": TypeAdapter(SoftmaxEntry),
    "layernorm": TypeAdapter(LayerNormEntry),
    "matmul": TypeAdapter(MatmulEntry),
    "reshape": TypeAdapter(ReshapeEntry),
}


class NetworkFile(Section):
    format: Format = 1
    name: Name | None = None
    dtype: Literal["int8", "float32"] = "int8"
    input: Input | None = None
    weights: Name | None = None
    layers: list[Any]  # each is checked apart, so that one mistake hides no other
