"""The transforms of Winograd's minimal filtering, and the C that applies them to a square."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotune_sw.kernels.machine import FLOAT_LATENCY
from cotune_sw.kernels.scalar.straight_line import StraightLine
from cotune_sw.operators import DType


@dataclass(frozen=True)
class Transforms:
    """In one dimension. In int8, transformed inputs and weights fit in 16 bits."""

    weights: tuple[tuple[float, float, float], ...]
    inputs: tuple[str, ...]  # C expressions
    outputs: tuple[str, ...]
    scale: int  # of the sums, in two dimensions
    input_instructions: int  # for one square, with loads, stores and spills
    output_instructions: int


_SMALL = Transforms(
    weights=((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
    inputs=("{0} - {2}", "{1} + {2}", "{2} - {1}", "{1} - {3}"),
    outputs=("{0} + {1} + {2}", "{1} - {2} - {3}"),
    scale=4,
    input_instructions=75,
    output_instructions=110,
)

# By number type and the side of a square.
TRANSFORMS = {
    (DType.INT8, 2): _SMALL,
    (DType.FLOAT32, 2): replace(
        _SMALL, weights=((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)), scale=1
    ),
    (DType.INT8, 4): Transforms(
        weights=((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 12)),
        inputs=(
            "4 * ({0} - {2}) + ({4} - {2})",
            "({4} - 4 * {2}) + ({3} - 4 * {1})",
            "({4} - 4 * {2}) - ({3} - 4 * {1})",
            "({4} - {2}) + 2 * ({3} - {1})",
            "({4} - {2}) - 2 * ({3} - {1})",
            "({5} - {3}) - 4 * ({3} - {1})",
        ),
        outputs=(
            "{0} + ({1} + {2}) + ({3} + {4})",
            "({1} - {2}) + 2 * ({3} - {4})",
            "({1} + {2}) + 4 * ({3} + {4})",
            "({1} - {2}) + 8 * ({3} - {4}) + 2 * {5}",
        ),
        scale=576,
        input_instructions=330,
        output_instructions=440,
    ),
}


def transform_columns(
    code: StraightLine, expressions: Sequence[str], places: list[list[str]]
) -> list[Sequence[str]]:
    """Loads and transforms each column of a square. Returns the rows."""
    columns = []
    for x, column in enumerate(places):
        values = [code.load(f"x{y}_{x}", place) for y, place in enumerate(column)]
        columns.append(transform(code, expressions, values, f"t{x}_"))
    return list(zip(*columns, strict=True))


def transform(
    code: StraightLine, expressions: Sequence[str], values: Sequence[str], prefix: str
) -> list[str]:
    """The names of the transformed values."""
    is_float = code.value_type == "float"
    # Integer sums wrap around.
    operands = values if is_float else [f"(uint32_t){value}" for value in values]
    latency = FLOAT_LATENCY if is_float else 1
    return [
        code.assign(f"{prefix}{index}", expression.format(*operands), *values, latency=latency)
        for index, expression in enumerate(expressions)
    ]
