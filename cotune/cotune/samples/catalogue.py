"""The steps that stand in for a network. Each is named by its first layer."""

from typing import Any

from cotune.samples.operators import (
    addition,
    convolution,
    dense,
    depthwise,
    pool,
    softmax,
    step,
    table_lookup,
)
from cotune_sw.layers import Step
from cotune_sw.operators import DType

_MOST_FEATURES, _MOST_UNITS = 1000, 32


def basic_steps(dtype: DType, seed: int = 0, multipliers: int = 1) -> list[Step]:
    """One small step of each common kind, in sizes that divide by nothing.

    The dense layer grows with `multipliers`, so that none of them goes untried.
    """
    given: dict[str, Any] = {"dtype": dtype, "seed": seed}
    features = max(37, min(multipliers, _MOST_FEATURES) + 1)
    units = max(19, min(multipliers, _MOST_UNITS) + 1)
    return [
        step(convolution((4, 5, 3), 5, activation="relu", **given), name="conv"),
        step(convolution((7, 9, 1), 1, 5, **given), name="image"),
        step(depthwise((5, 7, 5), stride=2, **given), add=True, seed=seed, name="depthwise_add"),
        step(dense(features, units, **given), name="dense"),
        step(pool("maxpool", (4, 6, 5), dtype=dtype), name="maxpool"),
    ]


def further_steps(dtype: DType, seed: int = 0) -> list[Step]:
    """The rarer kinds, and the corners of the common ones."""
    given: dict[str, Any] = {"dtype": dtype, "seed": seed}
    steps = [
        step(convolution((7, 6, 8), 8, padding="valid", **given), name="conv_valid"),
        step(convolution((9, 8, 2), 3, stride=2, dilation=(1, 2), **given), name="conv_dilated"),
        step(convolution((3, 5, 6), 4, (1, 3), groups=2, **given), name="conv_grouped"),
        step(convolution((3, 4, 9), 10, 1, activation="relu6", **given), name="pointwise"),
        step(convolution((8, 11, 1), 1, 3, **given), name="image_3x3"),
        step(convolution((9, 10, 1), 1, 7, padding="valid", **given), name="image_7x7"),
        step(depthwise((6, 5, 8), activation="relu", **given), name="depthwise"),
        step(dense(64, 16, activation="relu", **given), name="dense_even"),
        step(dense(1, 1, **given), name="dense_single"),
        step(dense(3, 530, **given), name="dense_wide"),
        step(dense(301, 3, **given), name="dense_long"),
        step(dense(13, 7, rows=3, **given), name="dense_rows"),
        step(dense(20, 9, **given), add=True, swap_add=True, seed=seed, name="dense_add"),
        step(pool("avgpool", (6, 3, 4), 3, dtype=dtype), name="avgpool"),
        step(addition((3, 5, 7), activation="relu", **given), name="sum"),
        step(softmax((1, 2, 11), dtype=dtype), name="softmax"),
    ]
    if dtype is DType.INT8:
        steps.append(step(table_lookup((3, 5, 7), seed=seed), name="table"))
        steps.append(step(dense(17, 12, **given), lookup=True, seed=seed, name="dense_table"))
    return steps


def typical_steps(dtype: DType) -> list[Step]:
    """Layers of a small vision network, which size whatever a design string leaves open."""
    return [
        step(convolution((32, 32, 16), 32, dtype=dtype), name="conv"),
        step(depthwise((32, 32, 32), dtype=dtype), name="depthwise"),
        step(pool("maxpool", (32, 32, 32), dtype=dtype), name="maxpool"),
        step(dense(1024, 64, dtype=dtype), name="dense"),
    ]
