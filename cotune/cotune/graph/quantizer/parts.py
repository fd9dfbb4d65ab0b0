"""Splits outputs into parts of one kind each, so that a large part cannot hide a ruined one.

A part comes from one layer. Where that layer's filters, or a later constant factor, differ widely
in size, each size is a part of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotune.graph.nodes import Apply, Convolve, Graph, Move, Node, Normalize, Value

_GAP = 8  # between the sizes of two parts from one layer
_NEGLIGIBLE = 2.0**-20  # of a layer's largest size
_LINEAR = ("add", "subtract", "multiply", "divide", "clip", "leaky_relu")
_SQUASHING = ("sigmoid", "hard_sigmoid")
# Scores that are all near zero say "nothing here", whatever their relative error.
_LEAST_SCORE = 0.25


class Part(NamedTuple):
    output: int
    layer: str
    places: np.ndarray  # in the flattened output
    least_norm: float  # that one sample counts as having, when the part is judged


def parts_of(graph: Graph) -> list[Part]:
    tracer, parts = _Tracer(graph), []
    for index, port in enumerate(graph.outputs):
        origins, sizes = (it.ravel() for it in tracer.traces[port.value])
        for origin in np.unique(origins[origins >= 0]):
            name, is_score = tracer.origins[origin]
            places = np.flatnonzero(origins == origin)
            for group in groups_by_size(sizes[places]):
                least = _LEAST_SCORE * float(sizes[places[group]].max()) if is_score else 0.0
                parts.append(Part(index, name, places[group], least))
    return parts


def mixing_nodes(graph: Graph) -> set[Node]:
    """The scalings, shifts and clamps whose results have several parts."""
    mixed, found = set[Value](), set[Node]()
    for node in graph.nodes:
        operation, computed = node.operation, [it for it in node.inputs if it.data is None]
        if isinstance(operation, Move) and (computed[1:] or computed[0] in mixed):
            mixed.add(node.output)
        elif isinstance(operation, Apply) and operation.function in _LINEAR and not computed[1:]:
            is_scaling = operation.function in ("multiply", "divide")
            factors = [it.real() for it in node.inputs if is_scaling and it.data is not None]
            if computed[0] in mixed or any(groups_by_size(np.abs(it))[1:] for it in factors):
                mixed.add(node.output)
                found.add(node)
    return found


class Tally:
    """Sums each part's squared error, and its squared float32 values."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts, self.samples = parts, 0
        self._errors, self._energies = np.zeros((2, len(parts)))

    def add(self, expected: Sequence[np.ndarray], actual: Sequence[np.ndarray]) -> None:
        self.samples += 1
        for index, part in enumerate(self._parts):
            right, found = (
                it[part.output].ravel()[part.places].astype(np.float64) for it in (expected, actual)
            )
            self._errors[index] += np.square(found - right).sum()
            self._energies[index] += np.square(right).sum()

    @property
    def energies(self) -> np.ndarray:
        """Each part's, in a mean sample."""
        return self._energies / self.samples

    def errors(self, least_energies: np.ndarray | float = 0.0) -> np.ndarray:
        """Each part's root mean square error, over that of its float32 values."""
        energies = np.maximum(np.maximum(self.energies, least_energies), 1e-60)
        return np.nan_to_num(np.sqrt(self._errors / self.samples / energies), nan=1e30)

    def worst(self, least_energies: np.ndarray | float = 0.0) -> float:
        """The error by which a model is judged."""
        floors = np.maximum([part.least_norm**2 for part in self._parts], least_energies)
        return float(self.errors(floors).max(initial=0))


class _Tracer:
    """For each element near an output: the index of its origin or -1, and its rough size."""

    def __init__(self, graph: Graph) -> None:
        self.origins: list[tuple[str, bool]] = []  # the name, and whether it gives scores
        self.traces: dict[Value, tuple[np.ndarray, np.ndarray]] = {}
        wanted = {port.value for port in graph.outputs}
        for node in reversed(graph.nodes):
            if node.output in wanted and _passes_parts_on(node):
                wanted.update(node.inputs)
        for port in graph.inputs:
            self._keep(port.value, self._origin(port.name, False), 1)
        for node in graph.nodes:
            if node.output in wanted:
                self._keep(node.output, *self._trace(node))

    def _keep(self, value: Value, origins: np.ndarray | int, sizes: np.ndarray | float) -> None:
        self.traces[value] = (
            np.broadcast_to(np.asarray(origins, np.int32), value.shape),
            np.broadcast_to(np.asarray(sizes, np.float32), value.shape),
        )

    def _origin(self, name: str, is_score: bool) -> int:
        self.origins.append((name, is_score))
        return len(self.origins) - 1

    @np.errstate(all="ignore")
    def _trace(self, node: Node) -> tuple[np.ndarray | int, np.ndarray | float]:
        operation = node.operation
        if isinstance(operation, Convolve):
            return self._origin(node.name, False), filter_sizes(operation)
        if not _passes_parts_on(node):
            is_score = isinstance(operation, Normalize) and not operation.logarithm
            return self._origin(node.name, is_score), 1
        for value in node.inputs:
            if value.data is not None:
                self._keep(value, -1, np.abs(value.real()))
        traces = [self.traces[value] for value in node.inputs]
        if isinstance(operation, Move):
            origins, sizes = (operation.function(*it) for it in zip(*traces, strict=True))
            return origins, sizes
        assert isinstance(operation, Apply)
        origins, sizes = next(self.traces[it] for it in node.inputs if it.data is None)
        if operation.function == "multiply":
            return origins, sizes * traces[1][1]
        if operation.function == "divide" and node.inputs[1].data is not None:
            return origins, sizes / traces[1][1]
        if operation.function in _LINEAR:
            return origins, sizes
        earlier, which = np.unique(origins, return_inverse=True)
        renamed = [self._origin(node.name, operation.function in _SQUASHING) for _ in earlier]
        return np.array(renamed)[which].reshape(origins.shape), 1


def _passes_parts_on(node: Node) -> bool:
    is_of_one = sum(value.data is None for value in node.inputs) == 1
    return isinstance(node.operation, Move) or (isinstance(node.operation, Apply) and is_of_one)


def filter_sizes(operation: Convolve) -> np.ndarray:
    weights, bias = operation.filters.real_weights(), operation.filters.bias
    return np.hypot(np.linalg.norm(weights.reshape(len(bias), -1), axis=1), bias)


def groups_by_size(sizes: np.ndarray) -> list[np.ndarray]:
    """Masks, the largest first. Negligible sizes go with the smallest of the others."""
    distinct = np.unique(sizes[sizes > _NEGLIGIBLE * sizes.max()])
    groups = np.searchsorted(distinct[1:][distinct[1:] >= _GAP * distinct[:-1]], sizes, "right")
    return [groups == group for group in np.unique(groups)[::-1]]
