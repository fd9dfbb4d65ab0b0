"""Finds what each layer's rounding alone does to the outputs, with all others in float32."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from cotune.graph.nodes import Graph, Node, Value
from cotune.graph.quantizer.computing import Sample, compute, operands_of, rounded, walk
from cotune.graph.quantizer.encoding import Plan, Statistics
from cotune.graph.quantizer.parts import Part, Tally


class Blame:
    """A layer rounds its inputs, its weights and its output."""

    def __init__(
        self, graph: Graph, statistics: Statistics, floats: Collection[str], parts: Sequence[Part]
    ) -> None:
        self._graph, self._parts = graph, parts
        # A concatenation's scale is the fault of the layer that reads it.
        self._plan = Plan(graph, statistics, floats, joins=False)
        self.nodes = [node for node in graph.nodes if node in self._plan.whole_nodes]
        self._rounded = {node: self._plan.rounded(node) for node in self.nodes}

    def errors(self, groups: Sequence[Collection[Node]], samples: Iterable[Sample]) -> list[float]:
        """That of the worst part, with each group in turn in int8."""
        tallies = [Tally(self._parts) for _ in groups]
        outputs = [port.value for port in self._graph.outputs]
        for sample in samples:
            exact = dict(walk(self._graph, sample))
            for group, tally in zip(groups, tallies, strict=True):
                arrays = self._with_int8(set(group), exact)
                tally.add([exact[it] for it in outputs], [arrays[it] for it in outputs])
        return [tally.worst() for tally in tallies]

    def culprits(self, least_error: float, samples: Sequence[Sample]) -> dict[str, float]:
        """The layers that cause at least this error, worst first. It halves groups that do."""
        found, groups = dict[str, float](), [self.nodes] if self.nodes else []
        while groups:
            errors, halves = self.errors(groups, samples), list[list[Node]]()
            for group, error in zip(groups, errors, strict=True):
                if error >= least_error and len(group) == 1:
                    found[group[0].name] = error
                elif error >= least_error:
                    halves += group[: len(group) // 2], group[len(group) // 2 :]
            groups = halves
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def _with_int8(
        self, group: Collection[Node], exact: dict[Value, np.ndarray]
    ) -> dict[Value, np.ndarray]:
        arrays, encodings = dict(exact), self._plan.encodings
        for node in self._graph.nodes:
            if node in group:
                inputs = {it: rounded(arrays[it], encodings[it]) for it in _computed(node)}
                whole = self._rounded[node]
                result = compute(whole, operands_of(whole, inputs))
                arrays[node.output] = rounded(result, encodings[node.output])
            elif any(arrays[it] is not exact[it] for it in _computed(node)):
                arrays[node.output] = compute(node, operands_of(node, arrays))
        return arrays


def _computed(node: Node) -> list[Value]:
    return [value for value in node.inputs if value.data is None]
