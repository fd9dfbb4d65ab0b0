"""Gives a float32 graph int8 encodings: one scale for each tensor, and one for each filter."""

from collections.abc import Mapping

import numpy as np

from cotune.graph import quantization
from cotune.graph.lower_elements import INTEGER_FUNCTIONS
from cotune.graph.nodes import (
    FLOAT,
    Apply,
    Convolve,
    Encoding,
    Filters,
    Graph,
    Move,
    Multiply,
    Node,
    Normalize,
    Reduce,
    Standardize,
    Value,
)
from cotune.graph.random_weights import scale_and_zero_point
from cotune_sw.operators import Clamp, DType

Ranges = Mapping[Value, Clamp]
_SOFTMAX = Encoding(DType.INT8, quantization.SOFTMAX_SCALE, quantization.SOFTMAX_ZERO_POINT)
_LARGEST_BIAS = 2**30  # in units of the accumulator
_LARGEST_VALUE = 2.0**30


def quantize(graph: Graph, ranges: Ranges) -> None:
    """The ports keep their types. A last layer that can, or must, stays in float32."""
    computed_with: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.output in computed_with or not isinstance(node.operation, Move):
            computed_with.update(node.inputs)
    for port in graph.inputs:
        if port.value.encoding == FLOAT:
            port.value.encoding = _covering(ranges[port.value])
    for node in graph.nodes:
        if node.output.encoding == FLOAT:
            node.output.encoding = _encoding(node, ranges, node.output in computed_with)
        match node.operation:
            case Convolve() as operation if operation.filters.scales is None:
                operation.filters = whole_filters(operation.filters, node.inputs[0].encoding)
            case Apply(function=function) if function in INTEGER_FUNCTIONS:
                node.inputs = tuple(map(_whole_constant, node.inputs))


def _encoding(node: Node, ranges: Ranges, is_computed_with: bool) -> Encoding:
    source = node.inputs[0].encoding
    match node.operation:
        case Normalize() | Standardize() | Multiply() if not is_computed_with:
            return FLOAT
        case Normalize(logarithm=False):
            return _SOFTMAX
        case Reduce(type="maxpool" | "avgpool"):
            return source
        case Move() if not any(it.data is None or it.data.any() for it in node.inputs[1:]):
            return source if node.inputs[0].data is None else _covering(ranges[node.output])
    return _covering(ranges[node.output])


def _covering(values: Clamp) -> Encoding:
    low, high = np.nan_to_num(values).clip(-_LARGEST_VALUE, _LARGEST_VALUE).tolist()
    return Encoding(DType.INT8, *scale_and_zero_point(Clamp(low, high)))


def whole_filters(filters: Filters, source: Encoding) -> Filters:
    weights, bias, _ = filters
    largest = np.maximum(weights.max(axis=(1, 2, 3)), -weights.min(axis=(1, 2, 3)))
    # A filter of nearly nothing still needs a scale in which its bias can be written.
    least = np.maximum(np.abs(bias) / (source.scale * _LARGEST_BIAS), 2.0**-60)
    scales = np.maximum(largest / 127, least)
    whole = np.empty(weights.shape, np.int8)
    for index, scale in enumerate(scales.astype(np.float32)):
        whole[index] = np.rint(weights[index] / scale)
    return Filters(whole, bias, scales)


def _whole_constant(value: Value) -> Value:
    """One number needs no rounding, because it becomes part of a table."""
    if value.data is None or value.size == 1 or not np.isfinite(real := value.real()).all():
        return value
    encoding = _covering(Clamp(real.min(), real.max()))
    whole = np.clip(np.rint(real / encoding.scale) + encoding.zero_point, -128, 127).astype(np.int8)
    return Value.constant(whole, (np.array(encoding.scale), np.array(encoding.zero_point)))
