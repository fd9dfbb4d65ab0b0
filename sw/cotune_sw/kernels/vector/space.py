"""Vector schedules worth a rough count. Some may not suit the operator."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

from cotune_hw.config import CoreConfig
from cotune_sw.kernels.machine import DATA_CACHE_BYTES
from cotune_sw.kernels.plan import SPECIALISERS, Op, even_parts
from cotune_sw.kernels.scalar.block_plan import as_column
from cotune_sw.kernels.schedule import SCALAR, Staging, Vectored
from cotune_sw.kernels.vector.finish import spare_groups
from cotune_sw.operators import NO_PADDING, Convolution, MatrixProduct, Operator, Pool

Make = Callable[..., Vectored]
_MOST_SUMS = 16  # more gain little, and their code crowds the cache
_PATCH_BYTES = (DATA_CACHE_BYTES // 3, 2 * DATA_CACHE_BYTES)


def vector_space(
    each_length: Callable[[Op, Make, int, int], Iterator[Vectored]],
) -> Callable[[Op, CoreConfig], Iterator[Vectored]]:
    """`each_length` sees the elements of a vector, and how many such vectors can hold sums."""

    def schedules(operator: Op, core: CoreConfig) -> Iterator[Vectored]:
        if operator.dtype.is_floating and not core.has("f"):
            return
        scalar = SPECIALISERS[type(operator), SCALAR]
        rescaling = scalar.rescaling(operator)
        for lmul in (1, 2, 4, 8):
            make = partial(Vectored, core.vlen, core.lanes, lmul, rescaling=rescaling)
            # A schedule also serves layers of this shape whose rescaling needs the most registers.
            sums = min(32 // lmul - spare_groups(operator.dtype, "general"), _MOST_SUMS)
            yield from each_length(operator, make, core.vlen * lmul // 32, sums)

    return schedules


def strips(operator: Operator, make: Make, elements: int, sums: int) -> Iterator[Vectored]:
    yield make(elements)


def matrices(operator: MatrixProduct, make: Make, elements: int, sums: int) -> Iterator[Vectored]:
    m, k, n = operator.sizes
    for rows, unroll in itertools.product(_parts(m, sums) if sums > 0 else (), _unrolls(k)):
        yield make(_length(n, elements), rows, unroll=unroll)


def convolutions(operator: Convolution, make: Make, elements: int, sums: int) -> Iterator[Vectored]:
    operator = as_column(operator)
    if sums > 0 and operator.works_by_channel:
        yield from _windows(operator, make, elements, sums - operator.window.kernel.y)
    elif sums > 0:
        yield from _convolutions(operator, make, elements, sums)


def pools(operator: Pool, make: Make, elements: int, sums: int) -> Iterator[Vectored]:
    finds_nan = operator.type == "maxpool" and operator.dtype.is_floating
    if sums > 0:
        yield from _windows(operator, make, elements, sums // 2 if finds_nan else sums)


def _convolutions(
    operator: Convolution, make: Make, elements: int, sums: int
) -> Iterator[Vectored]:
    (height, width, filters), (_, _, taps, channels) = operator.output_shape, operator.weights.shape
    length, terms = _length(filters // operator.groups, elements), operator.weights[0].size
    blocks = {
        (rows, columns)
        for columns in _parts(width, sums)
        for rows in _parts(height, sums // columns)
    }
    is_pointwise = terms == channels
    for staging in (_staging(operator), *(() if is_pointwise else ("im2col",))):
        is_gemm = staging == "im2col" or is_pointwise
        is_merged = operator.groups == operator.window.dilation.x == 1
        run = terms if is_gemm else taps if channels == 1 else channels * taps**is_merged
        # Blocking in K keeps a panel's weights in the cache from one block of pixels to the next.
        least = math.ceil(2 * terms * length * operator.dtype.size_bytes / DATA_CACHE_BYTES)
        split = next((it for it in range(least, 4 * least) if run % it == 0), 1)
        for passes, (rows, columns) in itertools.product(
            sorted({1, split**is_gemm}), sorted(blocks)
        ):
            for unroll, tile in itertools.product(
                _unrolls(run // passes), _tiles(operator, rows, columns, staging)
            ):
                yield make(length, rows, columns, unroll, *tile, staging, passes)


def _windows(
    operator: Convolution | Pool, make: Make, elements: int, sums: int
) -> Iterator[Vectored]:
    height, width, channels = operator.output_shape
    length, staging = _length(channels, elements), _staging(operator)
    spans = {1, even_parts(width, max(elements // channels, 1))}
    for rows, columns in itertools.product(_parts(height, max(sums, 1)), sorted(spans)):
        for tile in _tiles(operator, rows, columns, staging):
            yield make(length, rows, columns, 1, *tile, staging)


def _staging(operator: Convolution | Pool) -> Staging:
    return "in_place" if operator.window.padding == NO_PADDING else "copy"


def _length(channels: int, elements: int) -> int:
    """Equal panels, in whole beats of memory where there is room."""
    return min(-(-even_parts(channels, elements) // 8) * 8, elements, channels)


def _parts(size: int, most: int) -> list[int]:
    return sorted({even_parts(size, max(most // share, 1)) for share in (1, 2, 4)})


def _unrolls(turns: int) -> list[int]:
    return sorted({max(it for it in range(1, most + 1) if turns % it == 0) for most in (4, 9)})


def _tiles(
    operator: Convolution | Pool, rows: int, columns: int, staging: Staging
) -> list[tuple[int, int]]:
    """Those whose inputs have about each of `_PATCH_BYTES`, as wide as can be."""
    (height, width, _), window = operator.output_shape, operator.window
    spread = math.prod(window.kernel if staging == "im2col" else window.stride)
    halo = 0 if staging == "im2col" else (window.extent.y - 1) // window.stride.y
    pixel_bytes = spread * operator.input_shape.channels * operator.dtype.size_bytes
    tiles = set()
    for patch_bytes in _PATCH_BYTES:
        pixels = patch_bytes // pixel_bytes
        across = even_parts(math.ceil(width / columns), max(pixels // (rows + halo) // columns, 1))
        down = even_parts(
            math.ceil(height / rows), max((pixels // (across * columns) - halo) // rows, 1)
        )
        tiles.add((down * rows, across * columns))
    return sorted(tiles)
