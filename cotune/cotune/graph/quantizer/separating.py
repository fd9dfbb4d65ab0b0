"""Gives the parts of a last filter's result their own scales.

It raises the small ones, and a float32 factor for each channel lowers them again before the port.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cotune.graph.names import Names
from cotune.graph.nodes import Apply, Convolve, Filters, Graph, Move, Node, Value
from cotune.graph.quantizer.computing import Sample, commutes_with_gains, walk
from cotune.graph.quantizer.parts import filter_sizes, groups_by_size

_LEAST_GAIN, _LARGEST_GAIN = 8, 2.0**24


def separated(graph: Graph, samples: Iterable[Sample]) -> Graph:
    """A graph with the same outputs. It reads no sample unless a last filter has several parts."""
    if not (groups := _last_filters(graph)):
        return graph
    peaks = {value: np.zeros(value.shape[3]) for value in groups}
    for sample in samples:
        for value, array in walk(graph, sample):
            if value in peaks:
                peaks[value] = np.fmax(peaks[value], np.abs(array).max(axis=(0, 1, 2)))
    names, nodes = Names(node.name for node in graph.nodes), []
    for node in graph.nodes:
        gains = _gains(peaks[node.output], groups[node.output]) if node.output in groups else None
        if gains is None or gains.max() == 1 or not isinstance(node.operation, Convolve):
            nodes.append(node)
            continue
        weights, bias, _ = node.operation.filters
        filters = Filters(weights * gains.reshape(-1, 1, 1, 1), bias * gains)
        raised, name = Value(node.output.shape), names.unique(f"{node.name}_parts")
        nodes.append(
            replace(node, operation=replace(node.operation, filters=filters), output=raised)
        )
        inputs = raised, Value.constant(1 / gains)
        nodes.append(replace(node, operation=Apply("multiply"), inputs=inputs, name=name))
    return replace(graph, nodes=nodes)


def _last_filters(graph: Graph) -> dict[Value, list[np.ndarray]]:
    """The results that only the ports read and that have several parts, with a mask for each."""
    computed_with, found = set[Value](), {}
    for node in reversed(graph.nodes):
        is_last = node.output not in computed_with
        if is_last and (sizes := _free_sizes(node)) is not None:
            found[node.output] = groups_by_size(sizes)
        if not (is_last and isinstance(node.operation, Move)):
            computed_with.update(node.inputs)
    return {value: masks for value, masks in found.items() if masks[1:]}


def _free_sizes(node: Node) -> np.ndarray | None:
    operation = node.operation
    if isinstance(operation, Convolve) and operation.filters.scales is None:
        return filter_sizes(operation) if commutes_with_gains(node) else None
    return None


@np.errstate(all="ignore")
def _gains(peaks: np.ndarray, masks: list[np.ndarray]) -> np.ndarray:
    """Powers of two, which are exact."""
    gains = np.ones(len(peaks), np.float32)
    for mask in masks:
        gain = 2 ** np.floor(np.log2(peaks.max() / peaks[mask].max()))
        gains[mask] = gain if _LEAST_GAIN <= gain <= _LARGEST_GAIN else 1
    return gains
