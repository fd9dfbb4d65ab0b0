"""Raises small channels towards the range of their tensor, where that changes no result.

A gain makes a channel's own rounding finer. It also shrinks the weights that read the channel,
whose rounding then counts for more. Each gain balances the two, and enlarges no tensor's range.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cotune.graph.nodes import Apply, Convolve, Filters, Graph, Move, Node, Value
from cotune.graph.quantizer.channels import FIXED, Channels, Sets
from cotune.graph.quantizer.computing import Sample, clamp_of, clamped, unclamped, walk

_DOUBT = 8  # a channel may exceed its extremes by this, over the root of the values seen
_LARGEST_GAIN = 2.0**24
_ROUNDS = 12  # each halves the logarithm of what a gain still lacks


def equalized(graph: Graph, samples: Iterable[Sample]) -> Graph:
    """A graph with the same values and outputs, and other filters."""
    channels = Channels(graph)
    if not any(labels.any() for labels in channels.of_values.values()):
        return graph
    survey = _Survey(graph, channels)
    for sample in samples:
        survey.add(sample)
    gains = _gains(survey, channels)

    def scaled(node: Node) -> Node:
        if node not in channels.read_by or not isinstance(operation := node.operation, Convolve):
            return node
        weights, bias, _ = operation.filters
        rows = np.broadcast_to(gains[channels.of_values[node.output]].ravel(), len(weights))
        columns = _by_filter(gains[channels.read_by[node]], operation)
        factors = (rows[:, None] / columns).astype(np.float32)[:, None, None]
        filters = Filters(weights * factors, bias * rows)
        return replace(node, operation=replace(operation, filters=filters))

    return replace(graph, nodes=list(map(scaled, graph.nodes)))


class _Survey:
    """Each channel's extremes before its clamp, and the variance of what filters read."""

    def __init__(self, graph: Graph, channels: Channels) -> None:
        self._graph, self._channels, self._count = graph, channels, 0
        self._ends: dict[Node, tuple[np.ndarray, np.ndarray]] = {}
        self._moments: dict[Node, np.ndarray] = {}
        self._peaks: dict[Value, float] = {}
        # Concatenated tensors share a scale, and a mere term needs no finer one than its sum.
        self._joined, readers = Sets[Value](), graph.readers()
        for node in graph.nodes:
            computed = [value for value in node.inputs if value.data is None]
            if isinstance(node.operation, Move):
                self._joined.join(node.output, computed)
            elif isinstance(node.operation, Apply) and node.operation.function == "add":
                self._joined.join(node.output, (it for it in computed if readers[it] == 1))

    def add(self, sample: Sample) -> None:
        self._count += 1
        inputs = {port.value for port in self._graph.inputs}
        for value, array in walk(self._graph, sample, self._observe):
            if value in inputs:
                self._raise_peak(value, np.abs(array))

    def peak(self, value: Value) -> float:
        """The greatest magnitude under the value's scale."""
        return self._peaks[self._joined.find(value)]

    def reaches(self) -> Iterable[tuple[Value, np.ndarray]]:
        return ((node.output, self.reach(node)) for node in self._ends)

    def reach(self, node: Node) -> np.ndarray:
        """How large each channel may get. One that a ReLU has hidden so far has its spread."""
        low, high = (it.astype(np.float64) for it in self._ends[node])
        seen = np.abs(np.clip([low, high], *clamp_of(node))).max(axis=0)
        values = self._count * node.output.size / low.size
        return np.maximum(seen, (high - low) / 2) * (1 + _DOUBT / math.sqrt(values))

    def variances(self, node: Node) -> np.ndarray:
        mean, square = self._moments[node] / self._count
        return np.maximum(square - mean**2, square / 64)

    @np.errstate(all="ignore")
    def _observe(self, node: Node, operands: Sequence[np.ndarray]) -> np.ndarray:
        result = unclamped(node, operands)
        if node in self._channels.read_by:
            pixels = operands[0].reshape(-1, operands[0].shape[3])
            moments = np.array([pixels.mean(axis=0), np.square(pixels).mean(axis=0)], np.float64)
            self._moments[node] = self._moments.get(node, 0) + moments
        if not isinstance(node.operation, Move):
            shape = self._channels.of_values[node.output].shape
            if node in self._channels.read_by:
                shape = (1, 1, 1, result.shape[3])
            axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
            low, high = result.min(axes, keepdims=True), result.max(axes, keepdims=True)
            before = self._ends.get(node, (low, high))
            self._ends[node] = np.minimum(before[0], low), np.maximum(before[1], high)
            self._raise_peak(node.output, np.abs(np.clip([low, high], *clamp_of(node))))
        return clamped(node, result)

    def _raise_peak(self, value: Value, magnitudes: np.ndarray) -> None:
        shared = self._joined.find(value)
        self._peaks[shared] = max(self._peaks.get(shared, 0.0), float(magnitudes.max()))


@np.errstate(all="ignore")
def _gains(survey: _Survey, channels: Channels) -> np.ndarray:
    """For each label."""
    most = np.full(channels.count, np.inf)
    for value, reach in survey.reaches():
        labels, room = np.broadcast_arrays(channels.of_values[value], survey.peak(value) / reach)
        np.fmin.at(most, labels.ravel(), room.ravel())
    most = np.where(np.isfinite(most), most, 1).clip(1, _LARGEST_GAIN)
    most[FIXED] = 1
    readers = [_Reader(node, labels, survey) for node, labels in channels.read_by.items()]
    own_noise = sum(np.bincount(it.labels, it.own_noise, len(most)) for it in readers)
    gains = np.ones(len(most))
    for _ in range(_ROUNDS):
        noise = sum(np.bincount(it.labels, it.weight_noise(gains), len(most)) for it in readers)
        # The sum of own_noise / gain² and noise × gain² is least here.
        gains = np.fmax(np.fmin(np.divide(own_noise, noise) ** 0.25, most), 1)
    # A few bits are enough, and come out the same whatever order a processor sums in.
    fractions, exponents = np.frexp(gains)
    return np.ldexp(np.floor(fractions * 16) / 16, exponents)


class _Reader:
    """The variance that each input channel's rounding adds to a `Convolve`, over its range²."""

    def __init__(self, node: Node, labels: np.ndarray, survey: _Survey) -> None:
        operation = node.operation
        assert isinstance(operation, Convolve)
        self.labels, self._operation = labels, operation
        weights, reach = operation.filters.weights, survey.reach(node).reshape(-1, 1)
        reach = np.where(reach > 0, reach, np.inf)
        self._largest = np.abs(weights).max(axis=(1, 2)) / reach
        self._inputs = survey.variances(node) * weights[0, ..., 0].size
        squares = np.square(weights).sum(axis=(1, 2)) / reach**2
        self.own_noise = self._by_channel(squares) * (survey.peak(node.inputs[0]) / 255) ** 2

    def weight_noise(self, gains: np.ndarray) -> np.ndarray:
        """At a gain of 1, under the filters' scales that `gains` lead to."""
        if self._largest.shape[1] == 1:  # the filter's own scale takes the gain
            return np.zeros(len(self.labels))
        largest = self._largest / _by_filter(gains[self.labels], self._operation)
        steps = np.broadcast_to(largest.max(axis=1, keepdims=True) / 127, largest.shape)
        return self._by_channel(steps**2) * self._inputs

    def _by_channel(self, matrix: np.ndarray) -> np.ndarray:
        """Sums filters × channels of one group over the filters of each group."""
        return matrix.reshape(self._operation.groups, -1, matrix.shape[1]).sum(axis=1).ravel()


def _by_filter(by_channel: np.ndarray, operation: Convolve) -> np.ndarray:
    """As filters × channels of one group."""
    groups = operation.groups
    return by_channel.reshape(groups, -1).repeat(len(operation.filters.bias) // groups, axis=0)
