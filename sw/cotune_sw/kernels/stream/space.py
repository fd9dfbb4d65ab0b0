"""Stream schedules worth a rough count. Some may not suit the operator."""

import itertools
from collections.abc import Iterator

from cotune_hw.config import CoreConfig
from cotune_sw.kernels.float_map import FloatMap
from cotune_sw.kernels.plan import even_parts
from cotune_sw.kernels.scalar.block_plan import as_column
from cotune_sw.kernels.schedule import Streamed
from cotune_sw.kernels.stream.sums import MOST_SUMS
from cotune_sw.operators import (
    Add,
    Convolution,
    Elementwise,
    LayerNorm,
    MatrixProduct,
    Pool,
)

_MOST_TERMS = (160, 320, 640)  # of a sum in one pass


def convolutions(operator: Convolution, core: CoreConfig) -> Iterator[Streamed]:
    _, rows, columns, channels = operator.weights.shape
    return _windows(as_column(operator), operator.groups, _passes(channels, rows * columns))


def pools(operator: Pool, core: CoreConfig) -> Iterator[Streamed]:
    return _windows(operator, 1, [1])


def matrices(operator: MatrixProduct, core: CoreConfig) -> Iterator[Streamed]:
    m, k, n = operator.sizes
    for sums, rows, passes in itertools.product(_sums(n), _parts(m, 128), _passes(k, 1)):
        yield Streamed(sums, tile_rows=rows, passes=passes)


def layer_norms(operator: LayerNorm, core: CoreConfig) -> Iterator[Streamed]:
    return (Streamed(even_parts(operator.pixels, most)) for most in range(1, 9))


def maps(operator: Add | Elementwise, core: CoreConfig) -> Iterator[Streamed]:
    if float_map := FloatMap.of(operator):
        *_, height, width = (1, *(it.turns for it in float_map.loops))
        for sums, rows in itertools.product(_sums(width), _parts(height, 512)):
            for blocks in _parts(width // sums, 256):
                yield Streamed(sums, tile_rows=rows, tile_columns=blocks * sums)


def _windows(operator: Convolution | Pool, groups: int, splits: list[int]) -> Iterator[Streamed]:
    height, width, filters = operator.output_shape
    if not operator.dtype.is_floating:
        return
    filters //= 1 if groups == filters else groups
    for rows, passes in itertools.product(_parts(height, 128), splits):
        for sums, columns in itertools.product(_sums(filters), _parts(width, 64)):
            yield Streamed(sums, "channels", rows, columns, passes)
        for sums in _sums(width) if filters < MOST_SUMS else ():
            for blocks in _parts(width // sums, 16):
                yield Streamed(sums, "columns", rows, blocks * sums, passes)


def _sums(size: int) -> list[int]:
    return sorted({even_parts(size, most) for most in (6, 8, MOST_SUMS)})


def _parts(size: int, most: int) -> list[int]:
    return sorted({even_parts(size, 1 << power) for power in range(most.bit_length())})


def _passes(channels: int, taps: int) -> list[int]:
    depths = [it for it in range(1, min(channels, max(_MOST_TERMS)) + 1) if channels % it == 0]
    fitting = (max((it for it in depths if it * taps <= most), default=1) for most in _MOST_TERMS)
    return sorted({channels // depth for depth in fitting})
