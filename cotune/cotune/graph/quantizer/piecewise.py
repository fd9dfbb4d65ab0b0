"""Does float32 arithmetic on quantised tensors piece by piece, where its constants take few values.

Within a piece all elements come from one int8 tensor and meet the same constants, so the piece is
a table of 256 floats, which the slot can stream. No result changes.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cotune.graph.cleanup import drop_unread
from cotune.graph.names import Names
from cotune.graph.nodes import FLOAT, Apply, Graph, Move, Node, Value
from cotune.graph.quantizer.encoding import Plan, Statistics

_MOST_PIECES = 16
_LEAST_VALUES = 128  # of a mean piece, to pay for its table and its moves
_CONSTANT = -1


class _Piece(NamedTuple):
    source: Value
    chain: tuple[tuple[Node, float], ...] = ()  # each with the one value that its constant has


class _Trace(NamedTuple):
    """For each element of a value: its piece's number, and its place in that piece's source."""

    pieces: np.ndarray
    places: np.ndarray


def quantized_graph(graph: Graph, statistics: Statistics, floats: Collection[str]) -> Graph:
    return Piecewise(Plan(graph, statistics, floats).quantized(), floats).graph


class Piecewise:
    """`graph` has the same outputs, and `names` are the nodes that it does in pieces."""

    def __init__(self, graph: Graph, floats: Collection[str]) -> None:
        self.names: set[str] = set()
        self._pieces: list[_Piece] = []
        self._traces: dict[Value, _Trace] = {}
        wanted = set[Value]()
        for node in reversed(graph.nodes):
            is_on_the_way = node.output in wanted and _is_float_move(node)
            if is_on_the_way or (_is_arithmetic(node) and node.name not in floats):
                wanted.update((node.output, *node.inputs))
        nodes: list[Node] = []
        for node in graph.nodes:
            if node.output in wanted and _is_float_move(node):
                self._follow(node)
            elif _is_arithmetic(node) and node.name not in floats and self._split(node):
                self.names.add(node.name)
                nodes += self._in_pieces(node)
                continue
            nodes.append(node)
        self.graph = replace(graph, nodes=nodes)
        drop_unread(self.graph)
        names, seen = Names(node.name for node in nodes), set[str]()
        for node in self.graph.nodes:
            if node.name and node.name in seen:
                node.name = names.unique(node.name)
            seen.add(node.name)

    def _trace(self, value: Value) -> _Trace:
        if value not in self._traces:
            number = _CONSTANT  # or computed in float32, which no table can follow either
            if value.data is None and value.encoding != FLOAT:
                number = len(self._pieces)
                self._pieces.append(_Piece(value))
            places = np.arange(value.size, dtype=np.int32).reshape(value.shape)
            self._traces[value] = _Trace(np.broadcast_to(np.int32(number), value.shape), places)
        return self._traces[value]

    def _follow(self, node: Node) -> None:
        assert isinstance(node.operation, Move)
        columns = zip(*map(self._trace, node.inputs), strict=True)
        self._traces[node.output] = _Trace(*(node.operation.function(*it) for it in columns))

    def _split(self, node: Node) -> bool:
        """Traces the node's output, unless it has too many pieces."""
        pieces, places = self._trace(next(it for it in node.inputs if it.data is None))
        constant = next((it.real() for it in node.inputs if it.data is not None), np.zeros(()))
        numbers, which = np.unique(constant, return_inverse=True)
        if len(numbers) > _MOST_PIECES or (pieces == _CONSTANT).any():
            return False
        pairs = pieces * len(numbers) + which.reshape(constant.shape)
        found, which = np.unique(pairs, return_inverse=True)
        if len(found) > max(min(_MOST_PIECES, pairs.size // _LEAST_VALUES), 1):
            return False
        self._traces[node.output] = _Trace(len(self._pieces) + which.reshape(pairs.shape), places)
        for piece, number in zip(*np.divmod(found, len(numbers)), strict=True):
            source, chain = self._pieces[piece]
            self._pieces.append(_Piece(source, (*chain, (node, float(numbers[number])))))
        return True

    def _in_pieces(self, node: Node) -> Iterator[Node]:
        pieces, places = self._traces[node.output]
        results, positions, start = [], np.empty(node.output.shape, np.int32), 0
        for number in np.unique(pieces):
            (source, chain), mask = self._pieces[number], pieces == number
            used, within = np.unique(places[mask], return_inverse=True)
            positions[mask], start = start + within, start + len(used)
            value = source
            if len(used) < source.size:
                value, taking = Value((len(used),), source.encoding), _gather("slice", used)
                yield replace(node, operation=taking, inputs=(source,), output=value, name="")
            for link, constant in chain:
                scalar = Value.constant(constant)
                inputs = tuple(value if it.data is None else scalar for it in link.inputs)
                value = Value(value.shape)
                yield replace(link, inputs=inputs, output=value)
            results.append(value)
        joining = _gather("concatenate", positions)
        yield replace(node, operation=joining, inputs=tuple(results), name="")


def _gather(type: str, positions: np.ndarray) -> Move:
    return Move(type, lambda *arrays: np.concatenate([it.ravel() for it in arrays])[positions])


def _is_float_move(node: Node) -> bool:
    return isinstance(node.operation, Move) and node.output.encoding == FLOAT


def _is_arithmetic(node: Node) -> bool:
    """In float32, and of one tensor of its own shape."""
    shapes = [it.shape for it in node.inputs if it.data is None]
    is_real = isinstance(node.operation, Apply) and node.output.encoding == FLOAT
    return is_real and shapes == [node.output.shape]
