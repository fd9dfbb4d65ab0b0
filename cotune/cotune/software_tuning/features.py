"""One layer and one schedule as numbers. None names a network, so a model of them carries over."""

import math
from dataclasses import asdict

from cotune.software_tuning.geometry import Geometry
from cotune_sw.kernels import Schedule, Tiled
from cotune_sw.kernels.traits import cost_shares, rough_cycles
from cotune_sw.operators import Convolution

Features = dict[str, float | str]


def features(geometry: Geometry, schedule: Schedule) -> Features:
    """Sizes are logarithms. A choice that the schedule does not have is left out."""
    outline, window = geometry.outline(), geometry.window
    height, width, filters = geometry.output_shape
    work = outline.macs if isinstance(outline, Convolution) else height * width * filters
    sizes: dict[str, object] = {
        "operator": geometry.type,
        "dtype": geometry.dtype.value,
        "height": height,
        "width": width,
        "outputs": filters,
        "depth": geometry.input_shape.channels // geometry.groups,
        "window": math.prod(window.kernel),
        "stride": math.prod(window.stride),
        "kernel": type(schedule).__name__,
        "rough cycles a product": rough_cycles(outline, schedule) / work,
    }
    for name, value in asdict(schedule).items():
        parts = value if isinstance(value, dict) else {"": value}
        sizes |= {f"{name} {part}".strip(): it for part, it in parts.items() if it is not None}
    if isinstance(schedule, Tiled):
        block = schedule.block
        sizes["sums"] = block.rows * block.columns * block.filters
        sizes["tile pixels"] = schedule.tile_rows * schedule.tile_columns
    return {name: _encode(value) for name, value in sizes.items()} | cost_shares(outline, schedule)


def _encode(value: object) -> float | str:
    if isinstance(value, bool):
        return float(value)
    return math.log2(value) if isinstance(value, int | float) else str(value)
