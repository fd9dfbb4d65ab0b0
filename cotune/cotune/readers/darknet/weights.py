"""The weights of a Darknet network: those of its `.weights` file, or seeded ones."""

import math
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cotune.graph import Filters, Value, limits
from cotune.graph.builder import filters_of
from cotune.problems import Problems, read_model_file
from cotune_sw.operators import DType

# As in AlexeyAB's Darknet, and in pjreddie's on a GPU, where its published weights were trained.
_EPSILON = 1e-5
_FILTER_STEP = 37
_UNIFORM_INT8_DEVIATION = 73.6


class SeededWeights:
    """A layer's filters are overlapping windows on one short array, so they take little memory.

    Their size keeps the activations' spread the same through layers with a ReLU.
    """

    def __init__(self, dtype: DType | None) -> None:
        self._random, self._is_int8 = np.random.default_rng(0), dtype is DType.INT8

    def filters(self, shape: tuple[int, int, int, int], *_: object, **__: object) -> Filters:
        count, taps = shape[0], math.prod(shape[1:])
        scale = math.sqrt(2 / taps) / _UNIFORM_INT8_DEVIATION
        pool = self._random.integers(-127, 128, taps + (count - 1) * _FILTER_STEP, np.int8)
        numbers = pool if self._is_int8 else pool * np.float32(scale)
        weights = sliding_window_view(numbers, taps)[::_FILTER_STEP].reshape(shape)
        bias = self._random.normal(0, 0.1, count)
        return Filters(weights, bias, np.full(count, scale) if self._is_int8 else None)

    def check_spent(self) -> None:
        """There is no end to them."""


class StoredWeights:
    """Reads layer after layer. Darknet keeps channels first, and these become OHWI."""

    def __init__(self, path: Path) -> None:
        content, self._problems = read_model_file(path, limits.MODEL_FILE_BYTES), Problems(path)
        if len(content) < 20 or len(content) % 4:
            self._problems.fail("not a Darknet weights file, or a truncated one")
        major, minor = np.frombuffer(content, "<i4", 2).tolist()
        counts_in_64_bits = major * 10 + minor >= 2 and max(major, minor) < 1000
        self._dense_is_transposed = max(major, minor) > 1000
        self._rest = np.frombuffer(content, "<f4", offset=20 if counts_in_64_bits else 16)

    def filters(
        self, shape: tuple[int, int, int, int], kind: str, normalized: bool = False, places: int = 1
    ) -> Filters:
        """A local layer has filters for each of its `places`, one place after the other."""
        count, height, width, channels = shape
        bias = self._take(count).reshape(-1, places).T.ravel()
        statistics = self._take(3 * count) if normalized and kind != "connected" else None
        weights = self._take(math.prod(shape))
        if kind == "connected":
            statistics = self._take(3 * count) if normalized else None
            weights = weights.reshape(-1, count).T if self._dense_is_transposed else weights
        weights = weights.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
        if statistics is not None:
            scales, means, variances = statistics.astype(np.float64).reshape(3, count)
            with np.errstate(all="ignore"):
                gains = scales / np.sqrt(variances + _EPSILON)
                bias = bias - means * gains
                weights = weights * gains.astype(np.float32).reshape(-1, 1, 1, 1)
        return filters_of(Value.constant(weights), bias)

    def check_spent(self) -> None:
        if self._rest.size:
            self._problems.fail(
                f"it has {self._rest.size:,} more numbers than the .cfg file needs, "
                "so it belongs to another network"
            )

    def _take(self, count: int) -> np.ndarray:
        if count > self._rest.size:
            self._problems.fail("it ends before the .cfg file does: it is truncated or another's")
        taken, self._rest = self._rest[:count], self._rest[count:]
        return taken
