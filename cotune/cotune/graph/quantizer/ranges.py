"""Chooses the range of each computed value and input by the error that it causes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from cotune.graph.nodes import UNBOUNDED, Apply, Convolve, Graph, Move, Node, Value
from cotune.graph.quantizer.computing import Sample, clamp_of, compute, operands_of, walk
from cotune.graph.quantizer.histogram import Function, Histogram
from cotune_sw.operators import Clamp

# Rounding errors cancel in the next filter's sums. Those of clipping all have one sign, and lie
# where the strongest features are.
_CLIPPING_WEIGHT = 4
# No filter follows a result, and its rare peaks, such as a detector's scores, are the answer.
_RESULT_CLIPPING_WEIGHT = 256
# An input of 8-bit pixels up to one of these keeps their steps, so it is exact and is their bytes.
_WHITES: tuple[float, ...] = (1.0, 255.0)


class NotFinite(ArithmeticError):
    def __init__(self, value: Value) -> None:
        self.value = value


class Observer:
    """Gathers a histogram of each value that is no mere move, and the mean of what filters read."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._count = graph, 0
        working = [node for node in graph.nodes if not isinstance(node.operation, Move)]
        self._bounds = {port.value: UNBOUNDED for port in graph.inputs}
        self._bounds |= {node.output: clamp_of(node) for node in working}
        self._whites = {port.value: _WHITES for port in graph.inputs}
        self._histograms = {value: Histogram() for value in self._bounds}
        filtered = (node.inputs[0] for node in working if isinstance(node.operation, Convolve))
        self._sums = {value: np.zeros(value.shape, np.float32) for value in filtered}

    def add(self, sample: Sample) -> None:
        """Raises `NotFinite` for the first value that is not."""
        self._count += 1
        for value, array in walk(self._graph, sample):
            if value in self._histograms:
                try:
                    self._histograms[value].add(array)
                except FloatingPointError:
                    raise NotFinite(value) from None
            if whites := self._whites.get(value):
                self._whites[value] = tuple(it for it in whites if _are_pixels(array, it))
            if value in self._sums:
                self._sums[value] += array

    def means(self) -> dict[Value, np.ndarray]:
        return {value: total / self._count for value, total in self._sums.items()}

    @np.errstate(all="ignore")
    def ranges(self) -> dict[Value, Clamp]:
        graph, readers = self._graph, defaultdict[Value, list[Node]](list)
        results = {port.value for port in graph.outputs}
        for node in reversed(graph.nodes):
            for value in node.inputs:
                readers[value].append(node)
            if node.output in results and not isinstance(node.operation, Convolve):
                results.update(node.inputs)
        effects = _Effects(graph, readers)
        ranges = {
            value: histogram.best_range(
                effects.of(value),
                _RESULT_CLIPPING_WEIGHT if value in results else _CLIPPING_WEIGHT,
                self._bounds[value],
            )
            for value, histogram in self._histograms.items()
        }
        for value, whites in self._whites.items():
            fitting = (Clamp(0, it) for it in whites if it / 2 < ranges[value].high < 2 * it)
            ranges[value] = next(fitting, ranges[value])
        return ranges


def _are_pixels(array: np.ndarray, white: float) -> bool:
    levels = array * np.float32(255 / white)
    return bool((np.abs(levels - np.rint(levels).clip(0, 255)) < 1e-3).all())


class _Effects:
    """What becomes of a value before it meets any other. A sigmoid ignores all but its middle."""

    def __init__(self, graph: Graph, readers: Mapping[Value, Sequence[Node]]) -> None:
        self._readers, self._outputs = readers, {port.value for port in graph.outputs}
        self._sources: dict[Value, Value] = {}
        self._chains = defaultdict[Value, list[Node]](list)
        for node in graph.nodes:
            sources = {self._sources.get(it, it) for it in node.inputs if it.data is None}
            if len(sources) == 1 and _is_elementwise(node):
                self._sources[node.output] = source = sources.pop()
                self._chains[source].append(node)

    def of(self, value: Value) -> Function:
        """The identity, unless just one function of the value goes on."""
        known, chain = {value}, []
        for node in self._chains[self._sources.get(value, value)]:
            if all(it in known or it.data is not None for it in node.inputs):
                known.add(node.output)
                chain.append(node)
        ends = [it for it in known if it in self._outputs or set(self._readers[it]) - set(chain)]

        def effect(numbers: np.ndarray) -> np.ndarray:
            arrays = {value: numbers}
            for node in chain:
                operands = [it.ravel() for it in operands_of(node, arrays)]
                is_move = isinstance(node.operation, Move)
                arrays[node.output] = operands[0] if is_move else compute(node, operands)
            return arrays[ends[0]].astype(np.float64)

        return effect if len(ends) == 1 else np.asarray


def _is_elementwise(node: Node) -> bool:
    if isinstance(node.operation, Move):
        return len(node.inputs) == 1
    return isinstance(node.operation, Apply) and all(
        it.data is None or it.size == 1 for it in node.inputs
    )
