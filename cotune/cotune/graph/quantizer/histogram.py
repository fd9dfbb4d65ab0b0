"""The values that one tensor took, in constant memory, and the range that rounds them best."""

import heapq
import math
from collections.abc import Callable

import numpy as np

from cotune_sw.operators import Clamp

Function = Callable[[np.ndarray], np.ndarray]
_HALF = 2048  # bins on each side of zero
_EXTREMES = 6  # samples, from whose extremes those of unseen inputs are foretold
_TAIL = -np.log((np.arange(4) + 0.5) / 4)  # equally likely draws of an exponential distribution
_SHARES = 2 ** -np.linspace(0, 6, 97)  # of each end, that a range may keep
_WORTHWHILE = 0.9  # of the error under the samples' own range, which may hit 8-bit data exactly


class Histogram:
    """Its bins double in width when a value lies beyond them."""

    def __init__(self) -> None:
        self._counts, self._width, self._samples = np.zeros(2 * _HALF), 2.0**-60, 0
        self._highs: list[float] = []  # the greatest samples' greatest values, descending
        self._depths: list[float] = []  # likewise, of the negated values

    def add(self, array: np.ndarray) -> None:
        """One sample. Raises `FloatingPointError` unless it is all finite."""
        low, high = float(array.min()), float(array.max())
        if not math.isfinite(high - low):
            raise FloatingPointError
        self._samples += 1
        self._highs = heapq.nlargest(_EXTREMES, [*self._highs, max(high, 0)])
        self._depths = heapq.nlargest(_EXTREMES, [*self._depths, max(-low, 0)])
        while max(high, -low) >= (_HALF - 1) * self._width:
            self._counts = np.pad(self._counts.reshape(-1, 2).sum(axis=1), _HALF // 2)
            self._width *= 2
        bins = array.ravel("K") * np.float32(1 / self._width) + np.float32(_HALF)
        self._counts += np.bincount(bins.astype(np.intp), minlength=2 * _HALF)

    @property
    def seen(self) -> Clamp:
        """With zero."""
        return Clamp(-self._depths[0], self._highs[0])

    def best_range(self, effect: Function, clipping_weight: float, bounds: Clamp) -> Clamp:
        """The one whose rounding and clipping cause the least squared error in `effect`.

        No value can lie beyond `bounds`.
        """
        values, counts = self._foretold(bounds)
        results, nudge = effect(values), self._width
        slopes = (effect(values + nudge) - effect(values - nudge)) / (2 * nudge)
        rounding = counts @ np.square(slopes, where=np.isfinite(slopes), out=np.zeros(len(slopes)))

        def clipping(ends: np.ndarray, side: int) -> np.ndarray:
            beyond = side * values > side * ends[:, None]
            return np.where(beyond, results - effect(ends)[:, None], 0) ** 2 @ counts

        lows = np.append(self.seen.low, min(values.min(initial=0), self.seen.low) * _SHARES)
        highs = np.append(self.seen.high, max(values.max(initial=0), self.seen.high) * _SHARES)
        clipped = clipping(lows, -1)[:, None] + clipping(highs, 1)
        errors = rounding * ((highs - lows[:, None]) / 255) ** 2 / 12 + clipping_weight * clipped
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        if not errors[low, high] < _WORTHWHILE * errors[0, 0]:
            return self.seen
        return Clamp(float(lows[low]), float(highs[high]))

    def _foretold(self, bounds: Clamp) -> tuple[np.ndarray, np.ndarray]:
        """The bins, and one more sample that exceeds the rest as the greatest few exceed the next.

        Zeros are left out, since they are exact in any range.
        """
        centres = np.clip((np.arange(-_HALF, _HALF) + 0.5) * self._width, *self.seen)
        filled = self._counts > 0
        filled[_HALF] = False
        values, counts = [centres[filled]], [self._counts[filled]]
        for side, extremes in ((1, self._highs), (-1, self._depths)):
            *greatest, following = extremes[: self._samples // 2 + 1]
            if greatest and (excess := np.mean(greatest) - following) > 0:
                each = self._counts[filled & (side * centres > following)].sum() / len(greatest)
                values.append(np.clip(side * (greatest[0] + excess * _TAIL), *bounds))
                counts.append(np.full(len(_TAIL), max(each, 1) / len(_TAIL)))
        return np.concatenate(values), np.concatenate(counts)
