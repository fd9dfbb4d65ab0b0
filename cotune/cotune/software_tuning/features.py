"""One layer and one schedule as numbers. None names a network, so a model of them carries over."""

import math
from dataclasses import asdict

from cotune_sw.kernels import Schedule, Tiled, plan_of
from cotune_sw.operators import Operator

Features = dict[str, float | str]


def features(outline: Operator, schedule: Schedule) -> Features:
    """Sizes are logarithms. A choice that the schedule does not have is left out."""
    plan = plan_of(outline, schedule)
    height, width, filters = outline.output_shape
    work = outline.macs or height * width * filters
    sizes: dict[str, object] = {
        "operator": outline.type,
        "dtype": outline.dtype.value,
        "height": height,
        "width": width,
        "outputs": filters,
        **outline.reach,
        "kernel": type(schedule).__name__,
        "rough cycles a product": plan.rough_cycles() / work,
    }
    for name, value in asdict(schedule).items():
        parts = value if isinstance(value, dict) else {"": value}
        sizes |= {f"{name} {part}".strip(): it for part, it in parts.items() if it is not None}
    if isinstance(schedule, Tiled):
        block = schedule.block
        sizes["sums"] = block.rows * block.columns * block.filters
        sizes["tile pixels"] = schedule.tile_rows * schedule.tile_columns
    return {name: _encode(value) for name, value in sizes.items()} | plan.cost_shares()


def _encode(value: object) -> float | str:
    if isinstance(value, bool):
        return float(value)
    return math.log2(value) if isinstance(value, int | float) else str(value)
