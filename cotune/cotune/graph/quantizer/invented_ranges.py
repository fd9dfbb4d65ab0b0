"""Guesses each value's range without running the network, so that any size is quick.

Each value has a sample, as in `random_weights`. Inputs are taken to be standard normal, and the
values that a filter adds up to be independent.
"""

import math

import numpy as np

from cotune.graph import random_weights
from cotune.graph.nodes import (
    UNBOUNDED,
    Apply,
    Convolve,
    Graph,
    Multiply,
    Node,
    Normalize,
    Reduce,
    Standardize,
    Value,
)
from cotune.graph.random_weights import SAMPLE_SIZE, Random
from cotune_sw.operators import Clamp
from cotune_sw.operators.formulas.real import Real

_MOST_FILTERS = 64


def invent_ranges(graph: Graph) -> dict[Value, Clamp]:
    random = np.random.default_rng(0)
    samples = {port.value: _input_sample(random, port.value) for port in graph.inputs}
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            operands = [
                samples[value]
                if value.data is None
                else random.choice(value.real().ravel(), SAMPLE_SIZE)
                for value in node.inputs
                if value.size
            ]
            clamp = getattr(node.operation, "clamp", UNBOUNDED)
            samples[node.output] = np.nan_to_num(np.clip(_sample(random, node, operands), *clamp))
    return {value: Clamp(sample.min(), sample.max()) for value, sample in samples.items()}


def _input_sample(random: Random, value: Value) -> np.ndarray:
    encoding = value.encoding.signed
    if encoding.dtype.is_floating:
        return random.standard_normal(SAMPLE_SIZE)
    return (random.integers(-128, 128, SAMPLE_SIZE) - encoding.zero_point) * encoding.scale


def _sample(random: Random, node: Node, operands: list[np.ndarray]) -> np.ndarray:
    first = operands[0]
    match operation := node.operation:
        case Convolve():
            return _filtered(random, operation, first)
        case Reduce():
            return random_weights.pool_sample(random, operation.type, operation.window, first)
        case Apply():
            return Real(operation.function, operation.parameters).compute(*operands)
        case Standardize():
            return random_weights.layer_norm_sample(random, operation.gain, operation.offset)
        case Multiply():
            return random_weights.product_sample(random, node.inputs[0].shape[-1], *operands)
        case Normalize():
            shares = random_weights.softmax_sample(random, node.output.shape[-1], first)
            return np.log(shares + 1e-12) if operation.logarithm else shares
    if len(operands) == 1:
        return first
    sizes = np.array([value.size for value in node.inputs if value.size], np.float64)
    chosen = random.choice(len(operands), SAMPLE_SIZE, p=sizes / sizes.sum())
    return np.array(operands, np.float64)[chosen, np.arange(SAMPLE_SIZE)]


def _filtered(random: Random, operation: Convolve, sample: np.ndarray) -> np.ndarray:
    weights, bias, scales = operation.filters
    some = slice(None, None, math.ceil(len(weights) / _MOST_FILTERS))
    rows = weights[some].astype(np.float64).reshape(len(bias[some]), -1)
    rows *= 1 if scales is None else scales[some, None]
    means = sample.mean() * rows.sum(axis=1) + bias[some]
    deviations = sample.std() * np.linalg.norm(rows, axis=1)
    chosen = random.integers(len(rows), size=SAMPLE_SIZE)
    return means[chosen] + deviations[chosen] * random.standard_normal(SAMPLE_SIZE)
