"""What a calibration leaves behind, for judging the network on other inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cotune.errors import InputError
from cotune.graph.nodes import Graph
from cotune.graph.quantizer.blame import Blame
from cotune.graph.quantizer.computing import Sample, outputs_of
from cotune.graph.quantizer.coverage import Coverage
from cotune.graph.quantizer.encoding import Statistics
from cotune.graph.quantizer.sampling import affordable, each
from cotune.graph.quantizer.trial import Trial, try_out
from cotune.network.batch import Batch
from cotune.progress import Progress

# Inputs in range may still be of another kind. Most of them then have a far larger error.
_FOREIGN_ERROR, _FOREIGN_RATIO = 0.25, 4
_FEWEST_TRIED, _MOST_TRIED = 3, 9


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A `cotune.network.Calibration`."""

    graph: Graph  # in float32
    statistics: Statistics
    floats: Sequence[str]
    trial: Trial
    coverages: Sequence[Coverage]

    def check(self, batch: Batch) -> None:
        problems = [problem for it in self.coverages if (problem := it.problem(batch))]
        if problems := problems or self._foreign(batch):
            raise InputError(
                "\n".join(problems) + ". Prepare the inputs and the samples of --calibrate in the "
                "same way, or add such inputs to the samples."
            )

    def float_outputs(self, inputs: Sample) -> dict[str, np.ndarray]:
        names = (port.name for port in self.graph.outputs)
        return dict(zip(names, outputs_of(self.graph, inputs), strict=True))

    def layer_errors(self, batch: Batch, progress: Progress) -> dict[str, float]:
        blame = Blame(self.graph, self.statistics, self.floats, self.trial.parts)
        runs = 1 + len(blame.nodes) / 4  # each starts halfway, and is quicker than the reference
        indices = affordable(range(len(batch.inferences)), self.graph, 4, 128, runs)
        samples = each(batch, indices, progress, "Rounding one layer at a time")
        errors = blame.errors([[node] for node in blame.nodes], samples)
        found = {node.name: error for node, error in zip(blame.nodes, errors, strict=True)}
        return found | dict.fromkeys(self.floats, 0.0)

    def _foreign(self, batch: Batch) -> list[str]:
        usual, count = self.trial, len(batch.inferences)
        if count < _FEWEST_TRIED:
            return []
        tried = affordable(range(count), self.graph, _FEWEST_TRIED, _MOST_TRIED)
        trials = (
            try_out(usual.network, self.graph, usual.parts, [batch.inferences[it]]) for it in tried
        )
        # Against outputs of the usual size at least: those of a dark input may be near zero.
        error = float(np.median([it.tally.worst(usual.tally.energies) for it in trials]))
        if error <= max(_FOREIGN_ERROR, _FOREIGN_RATIO * usual.error):
            return []
        ranges = (it.beside(Coverage.of(it.name, batch.inferences)) for it in self.coverages)
        return [
            f"int8 has an error of {error:.0%} on these inputs, against {usual.error:.1%} on the "
            f"samples; {'; '.join(ranges)}"
        ]
