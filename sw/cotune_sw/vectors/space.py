"""Vector schedules worth a rough count. Some may not suit the operator."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

from cotune_hw.config import CoreConfig
from cotune_sw.kernels.block_plan import as_column
from cotune_sw.kernels.extended import even_parts, works_by_channel
from cotune_sw.kernels.machine import DATA_CACHE_BYTES
from cotune_sw.kernels.schedule import Staging, Vectored
from cotune_sw.kernels.traits import rescaling_of
from cotune_sw.operators import NO_PADDING, Convolution, DType, Operator, Pool
from cotune_sw.standalone.matrix_product import MatrixProduct
from cotune_sw.vectors.finish import spare_groups

Make = Callable[..., Vectored]
_MOST_SUMS = 16  # more gain little, and their code crowds the cache
_PATCH_BYTES = (DATA_CACHE_BYTES // 3, 2 * DATA_CACHE_BYTES)


def vector_schedules(operator: Operator, core: CoreConfig) -> Iterator[Vectored]:
    if operator.dtype is DType.FLOAT32 and not core.has_floats:
        return
    rescaling = rescaling_of(operator)
    if isinstance(operator, Convolution):
        operator = as_column(operator)
    for lmul in (1, 2, 4, 8):
        make = partial(Vectored, core.vlen, core.lanes, lmul, rescaling=rescaling)
        elements = core.vlen * lmul // 32
        # A schedule is also used for layers of this shape whose rescaling needs the most registers.
        sums = min(32 // lmul - spare_groups(operator.dtype, "general"), _MOST_SUMS)
        if not isinstance(operator, Convolution | Pool | MatrixProduct):
            yield make(elements)
        elif sums < 1:
            continue
        elif isinstance(operator, MatrixProduct):
            m, k, n = operator.sizes
            for rows, unroll in itertools.product(_parts(m, sums), _unrolls(k)):
                yield make(_length(n, elements), rows, unroll=unroll)
        elif works_by_channel(operator):
            yield from _windows(operator, make, elements, sums)
        elif isinstance(operator, Convolution):
            yield from _convolutions(operator, make, elements, sums)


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
    if isinstance(operator, Convolution):
        sums -= operator.window.kernel.y
    elif operator.type == "maxpool" and operator.dtype is DType.FLOAT32:
        sums //= 2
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
