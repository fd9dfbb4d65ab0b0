"""Finds which channels can be multiplied by a gain that later filters take out again, exactly.

Each filter has a label, which its results carry through moves and through every operation that
commutes with a positive gain. Labels that meet, as in a residual sum, are tied to one gain. A label
that reaches anything else is tied to `FIXED`.
"""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np

from cotune.graph.nodes import Apply, Convolve, Graph, Move, Node, Reduce, Resample, Value
from cotune.graph.quantizer.computing import commutes_with_gains

FIXED = 0
_ZERO = -1  # a constant zero suits any gain
_OF_ALL = ("add", "subtract", "maximum", "minimum")
_OF_FIRST = ("clip", "abs", "leaky_relu", "prelu", "divide", "multiply")

Item = TypeVar("Item", bound=Hashable)


class Sets(Generic[Item]):
    """Disjoint sets. Each item starts in its own."""

    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find(self, item: Item) -> Item:
        """The item that stands for its set."""
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = item = self._parents.get(parent, parent)
        return item

    def join(self, first: Item, others: Iterable[Item]) -> None:
        for other in others:
            self._parents[self.find(other)] = self.find(first)


class Channels:
    """Labels count from `FIXED`, and tied ones are equal."""

    def __init__(self, graph: Graph) -> None:
        self.count = 1
        self.of_values: dict[Value, np.ndarray] = {}  # each broadcasts against its value
        self.read_by: dict[Node, np.ndarray] = {}  # for each input channel of a `Convolve`
        self._ties = Sets[int]()
        for node in graph.nodes:
            self.of_values[node.output] = compact(self._carried(node))
        for port in graph.outputs:
            self._fix(port.value)
        roots = np.array([self._ties.find(label) for label in range(self.count)])
        final = np.append(np.where(roots == roots[FIXED], FIXED, roots), FIXED)  # for `_ZERO`
        self.of_values = {value: final[it] for value, it in self.of_values.items()}
        self.read_by = {node: final[it] for node, it in self.read_by.items()}

    def _carried(self, node: Node) -> np.ndarray:
        operation, first = node.operation, node.inputs[0]
        commutes = commutes_with_gains(node)
        result = np.full([1] * len(node.output.shape), FIXED, np.int32)
        match operation:
            case Convolve() if operation.filters.scales is None:
                self.read_by[node] = self._tied_along(first, (0, 1, 2)).ravel()
                if commutes:
                    start, self.count = self.count, self.count + node.output.shape[3]
                    return result + np.arange(start, self.count, dtype=np.int32)
                return result
            case Move() if commutes:
                return operation.function(*map(self._labels, node.inputs))
            case Reduce() | Resample() if commutes:
                return self._tied_along(first, (1, 2))
            case Apply() if commutes and operation.function in _OF_ALL:
                return result + self._tie(*(self._compact(it) for it in node.inputs))
            case Apply() if commutes and operation.function in _OF_FIRST:
                carrier, *others = node.inputs
                if operation.function == "multiply":
                    carrier, *others = sorted(node.inputs, key=self._breadth, reverse=True)
                for value in others:
                    self._fix(value)
                return result + self._compact(carrier)
        for value in node.inputs:
            self._fix(value)
        return result

    def _breadth(self, value: Value) -> tuple[bool, int]:
        """Of a gate and what it gates, the latter is the one with labels, or the larger."""
        return bool((self._compact(value) > FIXED).any()), value.size

    def _compact(self, value: Value) -> np.ndarray:
        if value.data is not None:
            return np.array(FIXED if value.real().any() else _ZERO, np.int32)
        return self.of_values.get(value, np.zeros([1] * len(value.shape), np.int32))

    def _labels(self, value: Value) -> np.ndarray:
        return np.broadcast_to(self._compact(value), value.shape)

    def _tied_along(self, value: Value, axes: tuple[int, ...]) -> np.ndarray:
        labels = self._compact(value)
        shape = [1 if axis in axes else size for axis, size in enumerate(value.shape)]
        common = labels.max(axis=axes, keepdims=True)
        self._tie(labels, common)
        return np.broadcast_to(common, shape)

    def _fix(self, value: Value) -> None:
        self._ties.join(FIXED, set(np.unique(self._compact(value)).tolist()) - {_ZERO})

    def _tie(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        first, second = np.broadcast_arrays(first, second)
        differ = (first != second) & (first != _ZERO) & (second != _ZERO)
        for one, other in np.unique([first[differ], second[differ]], axis=1).T.tolist():
            self._ties.join(one, [other])
        return np.maximum(first, second)


def compact(array: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one."""
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        if not array.strides[axis] or (array == first).all():
            array = first
    return np.array(array)
