"""Finds blank and far calibration samples, and refuses sets that can give no right model."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cotune.errors import InputError
from cotune.graph.nodes import Convolve, Graph, Node
from cotune.graph.quantizer.computing import walk
from cotune.network.batch import Batch
from cotune.problems import quote

FEWEST_SAMPLES = 4  # with fewer, nothing tells an odd one from the rest, or foretells a range
# A far sample's peak is this many times the median one. A handful says little about their spread.
_FAR_RATIO, _FAR_RATIO_OF_HANDFUL, _HANDFUL = 4, 10, 16
_FAR_RATIO_OF_FILTERS = 16
_FAR_DEVIATIONS = 5  # of the peaks' logarithms, so that heavy tails are not far
_MOST_COLOURS = 4


@dataclass(frozen=True)
class Screening:
    """Indices into a batch. One blank sample counts as ordinary: silence is an input too."""

    ordinary: Sequence[int]
    far: Sequence[int]  # the farthest first
    blank: Sequence[int]
    distinct: int  # of the ordinary samples, leaving out a blank one
    distance: str  # says how far the first is


def screen(graph: Graph, batch: Batch) -> Screening:
    """By the inputs' peaks, and the first filters': a wild small feature shows only there."""
    inputs = [port.name for port in graph.inputs]
    front, filters = _front(graph)
    peaks = np.empty((len(batch.inferences), len(inputs) + len(filters)))
    digests, blank = [], []
    for index, sample in enumerate(batch.inferences):
        arrays = [sample[name] for name in inputs]
        for name, array in zip(inputs, arrays, strict=True):
            if not np.isfinite(array).all():
                raise InputError(f"{batch.name([index])} makes {quote(name)} NaN or infinite")
        values = dict(walk(front, sample))
        peaks[index] = [_peak(it) for it in (*arrays, *(values[it.output] for it in filters))]
        digests.append(hashlib.sha256(b"".join(it.tobytes() for it in arrays)).digest())
        if is_blank(arrays):
            blank.append(index)
    empty = [name for name, column in zip(inputs, peaks.T, strict=False) if not column.any()]
    if empty and empty != inputs:
        raise InputError(f"input {quote(empty[0])} is zero in every sample, so it has no range")
    filled = sorted(set(range(len(peaks))) - set(blank))
    _check_count(batch, blank, len({digests[index] for index in filled}))

    ratios = [_FAR_RATIO if len(filled) > _HANDFUL else _FAR_RATIO_OF_HANDFUL] * len(inputs)
    ratios += [_FAR_RATIO_OF_FILTERS] * len(filters)
    medians, fences = np.array(list(map(_fence, peaks[filled].T, ratios))).T
    excess = (peaks / fences).max(axis=1)
    order = np.argsort(-excess, kind="stable").tolist()
    near = [index for index in filled if excess[index] <= 1]
    column = int((peaks[order[0]] > fences).argmax())
    name = [*inputs, *(node.name for node in filters)][column]
    return Screening(
        ordinary=sorted(near + [index for index in blank if excess[index] <= 1][:1]),
        far=[index for index in order if excess[index] > 1],
        blank=blank,
        distinct=len({digests[index] for index in near}),
        distance=f"{quote(name)} reaches a magnitude of {peaks[order[0], column]:.4g} there, "
        f"and of {medians[column]:.4g} in a typical sample",
    )


def is_blank(arrays: Sequence[np.ndarray]) -> bool:
    """Whether each holds one number, or one colour, throughout. Lone numbers are not blank."""
    return any(array.size > 1 for array in arrays) and all(map(_is_flat, arrays))


def _is_flat(array: np.ndarray) -> bool:
    array = array.squeeze()
    ends = (0, -1) if array.ndim >= 3 else ()
    colours = [np.moveaxis(array, axis, 0) for axis in ends if array.shape[axis] <= _MOST_COLOURS]
    return _are_constant([array]) or any(map(_are_constant, colours))


def _are_constant(planes: Iterable[np.ndarray]) -> bool:
    return all(plane.min() == plane.max() for plane in planes)


def _front(graph: Graph) -> tuple[Graph, list[Node]]:
    """The graph up to the filters that follow no others, and those."""
    unfiltered, nodes = {port.value for port in graph.inputs}, []
    for node in graph.nodes:
        if all(value in unfiltered or value.data is not None for value in node.inputs):
            nodes.append(node)
            unfiltered |= set() if isinstance(node.operation, Convolve) else {node.output}
    return replace(graph, nodes=nodes), [it for it in nodes if it.output not in unfiltered]


def _peak(array: np.ndarray) -> float:
    """What overflows is far. A NaN is left to the calibration, which names its layer."""
    return float(np.nan_to_num(max(float(array.max()), -float(array.min())), posinf=1e39))


def _check_count(batch: Batch, blank: Sequence[int], distinct: int) -> None:
    count, advice = len(batch.inferences), "give real inputs, 100 or so if you have them"
    if len(blank) == count:
        verb = "is" if count == 1 else "are"
        raise InputError(f"{batch.name(blank)} {verb} blank or constant; {advice}")
    if distinct < FEWEST_SAMPLES:
        cause = f"there {'is 1 sample' if count == 1 else f'are {count} samples'}"
        if distinct < count:
            cause += f", but just {distinct} once blank, constant and repeated ones are left out"
        raise InputError(
            f"{cause}. That is too few: ranges need at least {FEWEST_SAMPLES}; {advice}"
        )


def _fence(peaks: np.ndarray, ratio: float) -> tuple[float, float]:
    """The median peak, and the greatest that is not far from it."""
    if not peaks.any():
        return 0, math.inf
    logarithms = np.log(peaks[peaks > 0])
    median = np.quantile(logarithms, 0.5, method="lower")
    deviation = 1.48 * np.quantile(np.abs(logarithms - median), 0.5, method="lower")
    width = max(math.log(ratio), _FAR_DEVIATIONS * deviation)
    return math.exp(median), math.exp(min(median + width, 700))
