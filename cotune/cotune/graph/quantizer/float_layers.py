"""Layers that stay in float32: their names, and what they cost."""

from collections.abc import Collection, Iterable, Mapping

from cotune.errors import InputError
from cotune.graph.names import Names
from cotune.graph.nodes import Graph, Move, Node, Reinterpret, Resample
from cotune.network import Network
from cotune.problems import not_one_of, quote
from cotune_sw.kernels import naive_schedule, plan_of, schedules
from cotune_sw.operators import Operator

_MOST_NAMES = 6


def name_nodes(graph: Graph, layer_names: Mapping[Node, str]) -> None:
    """After their float32 layers, so that a name means the same whichever layers are int8."""
    spare = Names(layer_names.values())  # for a node that repeats another, and shares its layer
    for node in graph.nodes:
        if isinstance(node.operation, Resample):  # whose last layer in float32 is an add
            node.name = node.name or spare.numbered("bilinear")
        elif not isinstance(node.operation, Move | Reinterpret):
            node.name = layer_names.get(node) or node.name or spare.numbered("repeated")


def chosen_layers(graph: Graph, wanted: Iterable[str]) -> list[str]:
    """Each is given by its own name, or by that of the ONNX node that it comes from."""
    working = [it for it in graph.nodes if not isinstance(it.operation, Move | Reinterpret)]
    chosen = []
    for name in wanted:
        found = [node.name for node in working if node.name == name]
        found = found or [node.name for node in working if node.origin[1] == f"node {quote(name)}"]
        if not found:
            names = [node.name for node in working]
            raise InputError(f"--keep-float: {not_one_of('computing layer', name, names)}")
        chosen += found
    return list(dict.fromkeys(chosen))


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(list(map(quote, names))[:_MOST_NAMES]) + more


def cost_text(network: Network, names: Collection[str]) -> str:
    """No design is known yet, so this is the estimate by which schedules are ordered."""
    kept = [layer for layer in network.layers if layer.name in names]
    touched = {tensor for layer in kept for tensor in (*layer.inputs, layer.output)}
    conversions = [
        layer
        for layer in network.layers
        if layer.operator.type in ("quantize", "dequantize")
        and touched & {*layer.inputs, layer.output}
    ]
    cycles = sum(_cycles(layer.operator) for layer in kept + conversions)
    return (
        f"That costs about {float(f'{cycles:.2g}'):,.0f} cycles on an rv32imf core, with the "
        "conversions (estimated), and an int8 accelerator can take none of them."
    )


def _cycles(operator: Operator) -> float:
    schedule = next(iter(schedules(operator)), naive_schedule(operator))
    return plan_of(operator, schedule).rough_cycles()
