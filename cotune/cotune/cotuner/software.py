"""The prices of layers in software."""

import math
from collections.abc import Iterable, Mapping

from cotune.basis import Basis
from cotune.cotuner.plan import FREE, Price
from cotune.cotuner.target import Target
from cotune.execution import Counts
from cotune.executor import Executor
from cotune.progress import Progress
from cotune.tuning import TunedLayer, tune_layers
from cotune_sw.layers import Layer
from cotune_sw.operators import Convolution, Reshape


def tune_software(
    layers: Iterable[Layer], target: Target, executor: Executor, progress: Progress
) -> dict[Layer, TunedLayer]:
    """Reshapes are left out: they run no code."""
    running = [layer for layer in layers if not isinstance(layer.operator, Reshape)]
    tuned = tune_layers(running, target.core, target.board.memory, executor, progress)
    return {layer: tuned[layer.name] for layer in running}


def software_prices(
    layers: Iterable[Layer], tuned: Mapping[Layer, TunedLayer]
) -> dict[Layer, Price]:
    """A layer that is not tuned yet gets a price that tuning is not expected to beat."""
    return {
        layer: _tuned_price(layer, tuned[layer]) if layer in tuned else _best_case(layer)
        for layer in layers
    }


def _tuned_price(layer: Layer, tuned: TunedLayer) -> Price:
    count = layer.output.count
    counts = Counts(tuned.cycles, tuned.instructions, core=tuned.cycles) * count
    basis = tuned.basis if count == 1 else Basis.EXTRAPOLATED
    return Price(counts.cycles, counts.cycles, basis, tuned.schedule, counts)


def _best_case(layer: Layer) -> Price:
    """One cycle for each multiply-accumulate, or else for each value read."""
    operator = layer.operator
    if isinstance(operator, Reshape):
        return FREE
    values = len(layer.inputs) * math.prod(operator.input_shape)
    cycles = layer.output.count * (operator.macs if isinstance(operator, Convolution) else values)
    return Price(cycles, cycles, Basis.PREDICTED)
