"""Goes through a batch one sample at a time, or through as many as a measurement can afford."""

from collections.abc import Iterator, Sequence

import numpy as np

from cotune.graph.nodes import Convolve, Graph, Move
from cotune.graph.quantizer.computing import Sample
from cotune.network.batch import Batch
from cotune.progress import Progress

# In multiply-accumulates that take as long. Counting work, not time, keeps results repeatable.
_ELEMENT_WORK, _NODE_WORK = 300, 3_000_000
_BUDGET = 5e10  # some seconds


def each(batch: Batch, indices: Sequence[int], progress: Progress, stage: str) -> Iterator[Sample]:
    progress(stage, 0, len(indices))
    for done, index in enumerate(indices, 1):
        yield batch.inferences[index]
        progress(stage, done, len(indices))


def affordable(
    indices: Sequence[int], graph: Graph, fewest: int, most: int, runs_each: float = 1
) -> list[int]:
    """Spread evenly over `indices`."""
    work = _NODE_WORK
    for node in graph.nodes:
        if not isinstance(operation := node.operation, Move):
            taps = operation.filters.weights[0].size if isinstance(operation, Convolve) else 0
            work += _NODE_WORK + node.output.size * (_ELEMENT_WORK + taps)
    count = min(max(int(_BUDGET / (work * runs_each)), fewest), most, len(indices))
    return [indices[place] for place in np.linspace(0, len(indices) - 1, count).round().astype(int)]
