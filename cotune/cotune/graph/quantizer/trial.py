"""Runs a quantised network bit for bit beside its float32 graph, and says how well they agree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cotune.graph.nodes import Graph
from cotune.graph.quantizer.computing import Sample, outputs_of
from cotune.graph.quantizer.parts import Part, Tally
from cotune.network import Agreement, Network
from cotune.network.reference import real_values, run_reference
from cotune.problems import quote

_MOST_PARTS = 6


@dataclass(frozen=True, eq=False)
class Trial:
    network: Network
    parts: Sequence[Part]
    tally: Tally
    agreement: tuple[Agreement, ...]  # for each output

    @property
    def error(self) -> float:
        return self.tally.worst()

    def notes(self) -> Iterable[str]:
        errors = list(zip(self.tally.errors(), self.parts, strict=True))
        for index, agreement in enumerate(self.agreement):
            own = sorted(((e, it.layer) for e, it in errors if it.output == index), reverse=True)
            each = ", ".join(f"{e:.2%} from {quote(layer)}" for e, layer in own[:_MOST_PARTS])
            parts = f" That is the worst of its {len(own)} parts: {each}." if own[1:] else ""
            yield f"{agreement}{parts}"


def try_out(
    network: Network, graph: Graph, parts: Sequence[Part], samples: Iterable[Sample]
) -> Trial:
    tally, count = Tally(parts), len(network.outputs)
    same, largest = [0] * count, [0.0] * count
    for sample in samples:
        expected, arrays = outputs_of(graph, sample), run_reference(network, sample)
        actual = [real_values(arrays[tensor.name], tensor) for tensor in network.outputs]
        tally.add(expected, actual)
        for index, (right, found) in enumerate(zip(expected, actual, strict=True)):
            same[index] += int(right.argmax() == found.argmax())
            largest[index] = max(largest[index], float(np.abs(right.ravel() - found.ravel()).max()))
    errors, outputs = tally.errors(), np.array([part.output for part in parts])
    agreement = tuple(
        Agreement(
            output=tensor.name,
            samples=tally.samples,
            same_largest=same[index],
            largest_error=largest[index],
            relative_error=float(errors[outputs == index].max(initial=0)),
        )
        for index, tensor in enumerate(network.outputs)
    )
    return Trial(network, parts, tally, agreement)
