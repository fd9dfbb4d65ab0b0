"""Turns each chain of elementwise layers on one int8 tensor into one table.

The table holds what the layers' own references give for each of the 256 values, so no bit changes.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Layer, Tensor
from cotune_sw.operators import DType, Lookup, image_shape

_ALL_INT8 = np.arange(-128, 128, dtype=np.int8)
_MOST_ROOTS = 32  # the longest chain that is one table, which keeps reading quick

_Tables = dict[Tensor, np.ndarray]  # a tensor's values for all those of each root, nearest last


def merge_tables(layers: Sequence[Layer], outputs: Iterable[Tensor]) -> tuple[Layer, ...]:
    """A chain ends wherever something outside it reads a tensor. Its last layer's name stays."""
    producers = {layer.output: layer for layer in layers}
    readers: dict[Tensor, set[Layer | None]] = {tensor: {None} for tensor in outputs}
    tables: dict[Tensor, _Tables] = {}
    for layer in layers:
        for tensor in layer.inputs:
            readers.setdefault(tensor, set()).add(layer)
        tables[layer.output] = _tables(layer, tables)

    kept: list[Layer] = []
    absorbed: set[Layer] = set()
    for layer in reversed(layers):
        if layer in absorbed:
            continue
        for root, table in tables[layer.output].items() if layer.output.dtype is DType.INT8 else ():
            inner = _between(root, layer, producers)
            is_more = inner or len(layer.inputs) > 1
            if is_more and all(readers[it.output] <= {layer, *inner} for it in inner):
                absorbed |= inner
                lookup = Lookup("table", image_shape(root.shape), table)
                layer = replace(layer, operator=lookup, inputs=(root,))
                break
        kept.append(layer)
    return tuple(reversed(kept))


def _tables(layer: Layer, known: dict[Tensor, _Tables]) -> _Tables:
    """For each earlier int8 tensor that alone decides the layer's output, place by place."""
    if not layer.operator.is_stage:
        return {}
    first, *others = (
        known.get(it, {}) | ({it: _ALL_INT8} if it.dtype is DType.INT8 else {})
        for it in layer.inputs
    )
    roots = [root for root in first if all(root in it for it in others)][-_MOST_ROOTS:]
    with contextlib.suppress(Unsupported):
        return {
            it: layer.operator.each_value(*(each[it] for each in (first, *others))) for it in roots
        }
    return {}


def _between(root: Tensor, last: Layer, producers: dict[Tensor, Layer]) -> set[Layer]:
    found: set[Layer] = set()
    pending = [last]
    while pending:
        earlier = {producers[it] for it in pending.pop().inputs if it != root} - found
        found |= earlier
        pending += earlier
    return found
