"""From a graph as it was read to a network."""

from cotune.errors import InputError
from cotune.graph.cleanup import clean_up
from cotune.graph.lowering import Lowering
from cotune.graph.nodes import FLOAT, Convolve, Graph, Move, Reinterpret
from cotune.graph.quantizer.calibrating import calibrate
from cotune.graph.quantizer.encoding import Plan, Statistics, presumably_harmless
from cotune.graph.quantizer.float_layers import chosen_layers, name_nodes
from cotune.graph.quantizer.invented_ranges import invent_ranges
from cotune.graph.quantizer.piecewise import Piecewise
from cotune.graph.settings import Settings
from cotune.network import Network, Placeholder
from cotune.network.arrays import read_batch
from cotune.problems import Problems
from cotune_sw.operators import DType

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
    if is_quantized and settings.keep_float:
        problems.fail("the model is quantised already, so --keep-float has nothing to do")
    if settings.dtype is DType.INT8 and not is_quantized:
        return _quantized(graph, problems, settings)
    lowering = Lowering(graph, problems)
    _note_float_layers(graph, lowering)
    return _network(graph, lowering, problems)


def _quantized(graph: Graph, problems: Problems, settings: Settings) -> Network:
    def lower(quantized: Graph) -> Network:
        return _network(quantized, Lowering(quantized, problems), problems)

    if settings.samples is not None or settings.keep_float:
        original = Lowering(graph, problems)
        name_nodes(graph, original.layer_names)
    floats = chosen_layers(graph, settings.keep_float)
    if settings.samples is None:
        graph.placeholders.append(_INVENTED)
        statistics = presumably_harmless(graph, floats, Statistics(invent_ranges(graph)))
        return lower(Piecewise(Plan(graph, statistics, floats).quantized(), floats).graph)
    inputs = original.inputs
    del original  # it holds a copy of some weights
    try:
        batch = read_batch(settings.samples, inputs, settings.pixels)
        graph.notes += batch.notes
        return calibrate(graph, batch, floats, lower, settings.progress)
    except InputError as error:
        raise InputError(f"--calibrate: {error}") from None


def _network(graph: Graph, lowering: Lowering, problems: Problems) -> Network:
    ports_and_layers = lowering.inputs, lowering.layers, lowering.outputs
    return Network(
        problems.path.stem, *ports_and_layers, tuple(graph.placeholders), tuple(graph.notes)
    )


def _note_float_layers(graph: Graph, lowering: Lowering) -> None:
    filtering = [it for it in lowering.layers if it.operator.weight_bytes]
    floating = [layer.name for layer in filtering if layer.operator.dtype.is_floating]
    operations = (node.operation for node in graph.nodes)
    if floating and any(
        isinstance(it, Convolve) and it.filters.scales is not None for it in operations
    ):
        more = f" and {len(floating) - 5} more" if floating[5:] else ""
        graph.note(
            "The model has quantised weights, but these layers run in float32, because their "
            f"input, weights or output is not quantised: {', '.join(floating[:5])}{more}."
        )
