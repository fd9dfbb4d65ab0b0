"""The range that each input was calibrated for, and whether other data lies in it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cotune.graph.quantizer.computing import Sample
from cotune.graph.quantizer.screening import is_blank
from cotune.network.batch import Batch
from cotune.problems import quote

_LARGELY = 0.25  # of the values
# How far beyond an end a value counts as outside, in widths of the range.
_MARGIN_OF_ALL, _MARGIN_OF_ONE = 0.25, 1.0
_DOUBT = 8  # values taken to lie inside, so that one or two of a sparse input decide nothing
# Of the typical peak. One input may be dark; many that all are have been scaled otherwise.
_FAINT_ONE, _FAINT_MANY, _MANY = 1 / 40, 1 / 6, 8


@dataclass(frozen=True)
class Coverage:
    name: str
    low: float
    high: float
    typical_peak: float  # the median over the samples, of the greatest magnitude

    @staticmethod
    def of(name: str, samples: Iterable[Sample]) -> "Coverage":
        ends = np.array([(it[name].min(), it[name].max()) for it in samples], np.float64)
        peaks = np.abs(ends).max(axis=1)
        typical = float(np.median(peaks[peaks > 0])) if peaks.any() else 0.0
        return Coverage(name, float(ends.min()), float(ends.max()), typical)

    def beside(self, other: "Coverage") -> str:
        return (
            f"input {quote(self.name)} runs from {other.low:.4g} to {other.high:.4g}, but was "
            f"calibrated from {self.low:.4g} to {self.high:.4g}"
        )

    def problem(self, batch: Batch) -> str | None:
        """Why the batch cannot have been prepared as the samples were, if so."""
        counts, worst, filled = np.zeros((2, 2)), (_LARGELY, -1), []
        for index, sample in enumerate(batch.inferences):
            array = sample[self.name]
            if not np.isfinite(array).all():
                return f"{batch.name([index])} makes {quote(self.name)} NaN or infinite"
            # A sparse input is judged by what stands out from its background too.
            kinds = array, array[array != np.quantile(array, 0.5, method="lower")]
            counts += [(self._outside(it, _MARGIN_OF_ALL), it.size) for it in kinds]
            share = max(self._outside(it, _MARGIN_OF_ONE) / (it.size + _DOUBT) for it in kinds)
            worst = (share, index) if share > worst[0] else worst
            if not is_blank([array]):
                filled.append(np.abs(array, dtype=np.float64).max())
        if (share := (counts[:, 0] / (counts[:, 1] + _DOUBT)).max()) > _LARGELY:
            found = self.beside(Coverage.of(self.name, batch.inferences))
            return f"{found}, so {share:.0%} of its values would be cut off"
        if (index := worst[1]) >= 0:
            found = self.beside(Coverage.of(self.name, [batch.inferences[index]]))
            return f"in {batch.name([index])}, {found}"
        faint = self.typical_peak * (_FAINT_MANY if len(filled) >= _MANY else _FAINT_ONE)
        if filled and max(filled) < faint and (array.size > 1 or len(filled) >= _MANY):
            found = self.beside(Coverage.of(self.name, batch.inferences))
            return f"{found}, so it would use few of int8's steps"
        return None

    def _outside(self, array: np.ndarray, margin: float) -> int:
        low, high = min(self.low, 0), max(self.high, 0)
        room = margin * (high - low)
        return int(np.count_nonzero((array < low - room) | (array > high + room)))
