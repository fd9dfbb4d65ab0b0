"""Rounds a layer's weights, and takes the mean error that this causes out of its biases."""

from collections.abc import Mapping

import numpy as np

from cotune.graph.nodes import Convolve, Encoding, Filters, Node, Value
from cotune.graph.quantization import whole_filters
from cotune.graph.quantizer.computing import correlate


def corrected_filters(node: Node, source: Encoding, means: Mapping[Value, np.ndarray]) -> Filters:
    """Without the mean of the node's input, the biases stay as they are."""
    operation = node.operation
    assert isinstance(operation, Convolve)
    if operation.filters.scales is not None:
        return operation.filters
    whole = whole_filters(operation.filters, source)
    if node.inputs[0] not in means:
        return whole
    errors = whole.real_weights() - operation.filters.weights
    shifts = correlate(means[node.inputs[0]], errors, operation)
    return whole._replace(bias=whole.bias - shifts.mean(axis=(0, 1, 2), dtype=np.float64))
