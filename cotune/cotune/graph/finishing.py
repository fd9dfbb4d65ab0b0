"""From a graph as it was read to a network."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from cotune.errors import InputError
from cotune.graph.calibration import Calibration
from cotune.graph.cleanup import clean_up
from cotune.graph.invented_ranges import invent_ranges
from cotune.graph.lowering import Lowering
from cotune.graph.nodes import FLOAT, Convolve, Graph, Move, Reinterpret
from cotune.graph.quantizing import quantize
from cotune.graph.settings import Settings
from cotune.network import Network, Placeholder
from cotune.network.arrays import load_arrays, make_batch
from cotune.problems import Problems
from cotune_sw.operators import Clamp, Convolution, DType

_INVENTED = Placeholder(
    "The int8 scales are invented",
    "give sample inputs with --calibrate X.npy, or leave out --dtype int8",
)


def finish(graph: Graph, problems: Problems, settings: Settings) -> Network:
    """Cleans the graph up, quantises it if `settings` ask for that, and lowers it."""
    clean_up(graph)
    working = [node for node in graph.nodes if not isinstance(node.operation, Move | Reinterpret)]
    is_quantized = any(node.output.encoding != FLOAT for node in working or graph.nodes)
    if is_quantized and settings.dtype is DType.FLOAT32:
        problems.fail("the model is int8, and cannot be read as float32")
    if is_quantized and settings.samples is not None:
        problems.fail("the model is quantised already, so --calibrate has nothing to do")
    if is_quantized or settings.dtype is not DType.INT8:
        return _network(graph, Lowering(graph, problems), problems)
    if settings.samples is None:
        quantize(graph, invent_ranges(graph))
        graph.placeholders.append(_INVENTED)
        return _network(graph, Lowering(graph, problems), problems)
    return _calibrated(graph, problems, settings)


def _calibrated(graph: Graph, problems: Problems, settings: Settings) -> Network:
    lowering = Lowering(graph, problems)
    original, samples = _network(graph, lowering, problems), settings.samples
    arrays = load_arrays(Path(samples)) if isinstance(samples, str | PathLike) else samples
    assert arrays is not None
    try:
        batch = make_batch(arrays, original.inputs)
    except InputError as error:
        raise InputError(f"--calibrate: {error}") from None
    calibration = Calibration(original, batch.inferences)
    values = [port.value for port in graph.inputs] + [node.output for node in graph.nodes]
    ranges = {value: calibration.range_of(lowering.tensor_names(value)) for value in values}
    for node in graph.nodes:
        if isinstance(node.operation, Move):
            parts = (ranges[it] if it.data is None else it.real().ravel() for it in node.inputs)
            ends = [
                float(end) for part in parts for end in (min(part, default=0), max(part, default=0))
            ]
            ranges[node.output] = Clamp(min(ends), max(ends))
    quantize(graph, ranges)
    network = _network(graph, Lowering(graph, problems), problems)
    agreement = calibration.agreement(network)
    return replace(network, agreement=agreement, notes=(*network.notes, *map(str, agreement)))


def _network(graph: Graph, lowering: Lowering, problems: Problems) -> Network:
    notes = list(graph.notes)
    filtering = [it for it in lowering.layers if isinstance(it.operator, Convolution)]
    floating = [layer.name for layer in filtering if layer.operator.dtype is DType.FLOAT32]
    operations = (node.operation for node in graph.nodes)
    if floating and any(
        isinstance(it, Convolve) and it.filters.scales is not None for it in operations
    ):
        more = f" and {len(floating) - 5} more" if floating[5:] else ""
        notes.append(
            "The model has quantised weights, but these layers run in float32, because their "
            f"input, weights or output is not quantised: {', '.join(floating[:5])}{more}."
        )
    return Network(
        problems.path.stem,
        lowering.inputs,
        lowering.layers,
        lowering.outputs,
        tuple(graph.placeholders),
        tuple(notes),
    )
