"""Stream schedules worth a rough count. Some may not suit the operator."""

import itertools
from collections.abc import Iterator

from cotune_sw.kernels.block_plan import as_column
from cotune_sw.kernels.extended import even_parts
from cotune_sw.kernels.schedule import Streamed
from cotune_sw.operators import Convolution, DType, Operator, Pool
from cotune_sw.standalone.layer_norm import LayerNorm
from cotune_sw.standalone.maps import FloatMap
from cotune_sw.standalone.matrix_product import MatrixProduct
from cotune_sw.streams.sums import MOST_SUMS

_MOST_TERMS = (160, 320, 640)  # of a sum in one pass


def stream_schedules(operator: Operator) -> Iterator[Streamed]:
    match operator:
        case Convolution(dtype=DType.FLOAT32):
            _, rows, columns, channels = operator.weights.shape
            yield from _windows(as_column(operator), _passes(channels, rows * columns))
        case Pool(dtype=DType.FLOAT32):
            yield from _windows(operator, [1])
        case MatrixProduct():
            m, k, n = operator.sizes
            for sums, rows, passes in itertools.product(_sums(n), _parts(m, 128), _passes(k, 1)):
                yield Streamed(sums, tile_rows=rows, passes=passes)
        case LayerNorm():
            yield from (Streamed(even_parts(operator.pixels, most)) for most in range(1, 9))
    if float_map := FloatMap.of(operator):
        *_, height, width = (1, *(it.turns for it in float_map.loops))
        for sums, rows in itertools.product(_sums(width), _parts(height, 512)):
            for blocks in _parts(width // sums, 256):
                yield Streamed(sums, tile_rows=rows, tile_columns=blocks * sums)


def _windows(operator: Convolution | Pool, splits: list[int]) -> Iterator[Streamed]:
    height, width, filters = operator.output_shape
    groups = getattr(operator, "groups", 1)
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
