"""The prices of layers in software."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from cotune.basis import Basis
from cotune.cotuner.plan import FREE, Price
from cotune.cotuner.target import Target
from cotune.execution import Counts
from cotune.executor import Executor
from cotune.measure import SHORT_STEP_CYCLES, Trial, measure_steps
from cotune.progress import Progress
from cotune.tuning import TunedLayer, choose_schedules, tune_layers
from cotune_hw.config import SocConfig
from cotune_sw.kernels import generate
from cotune_sw.layers import Layer, Step
from cotune_sw.operators import Convolution, Reshape


def tune_software(
    layers: Iterable[Layer], target: Target, executor: Executor, progress: Progress
) -> dict[Layer, TunedLayer]:
    """`cycles` is the mean over a layer's instances. Reshapes are left out: they run no code."""
    running = [layer for layer in layers if not isinstance(layer.operator, Reshape)]
    tuned = tune_layers(running, target.core, target.board.memory, executor, progress)
    result = {layer: tuned[layer.name] for layer in running}

    # Tuning times an instance from cold caches, which only the first of many meets.
    config, timing = SocConfig(target.core), target.board.memory
    trials = {
        layer: Trial(
            Step((layer,)), generate(layer.operator, it.schedule), config, timing, it.cycles
        )
        for layer, it in result.items()
        if layer.output.count > 1 and it.cycles < SHORT_STEP_CYCLES
    }
    measurements = measure_steps(list(trials.values()), executor, progress)
    for layer, measured in zip(trials, measurements, strict=True):
        saving = (measured.cold.cycles - measured.chained.cycles) * (1 - 1 / layer.output.count)
        result[layer] = replace(result[layer], cycles=round(measured.cold.cycles - saving))
    return result


def software_prices(
    layers: Iterable[Layer], tuned: Mapping[Layer, TunedLayer]
) -> dict[Layer, Price]:
    """A layer that is not tuned yet gets a price that tuning is not expected to beat."""
    return {
        layer: _tuned_price(layer, tuned[layer]) if layer in tuned else _best_case(layer)
        for layer in layers
    }


def untimed_prices(
    layers: Sequence[Layer], target: Target, executor: Executor, progress: Progress
) -> dict[Layer, Price]:
    """The tuned schedules at their best-case prices, for when there is nothing to compare."""
    schedules = choose_schedules(layers, target.core, target.board.memory, executor, progress)
    return {layer: replace(_best_case(layer), schedule=schedules[layer.name]) for layer in layers}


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
