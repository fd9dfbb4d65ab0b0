"""A network YAML file with weights as a graph, so that it can be quantised."""

from collections.abc import Sequence
from typing import Literal

from cotune.graph import FLOAT, Builder, Filters, Graph, Port, Value
from cotune.graph.nodes import Convolve, Move, Normalize, Standardize
from cotune.graph.quantization import CLAMPS
from cotune.readers.yaml import schema
from cotune.readers.yaml.outline import Node
from cotune.readers.yaml.weights_file import Filters as FiltersByName
from cotune_sw.operators import image_shape


def as_graph(nodes: Sequence[Node], outputs: Sequence[Node], filters: FiltersByName) -> Graph:
    graph = Graph()
    builder, values = Builder(graph), dict[Node, Value]()
    for node in nodes:
        if node.entry is None:
            values[node] = Value((1, *node.shape))
            graph.inputs.append(Port(node.name, values[node], FLOAT))
            continue
        builder.origin, first = (node.entry.type, f"layer {node.name!r}"), len(graph.nodes)
        value = _layer(builder, node, [values[source] for source in node.sources], filters)
        added = graph.nodes[first:]
        next((it for it in added if not isinstance(it.operation, Move)), added[0]).name = node.name
        activation = getattr(node.entry, "activation", "none")
        if activation not in CLAMPS:
            value = builder.apply(activation, value, parameters=schema.parameters_of(activation))
        elif activation != "none":
            value = builder.clip(value, CLAMPS[activation])
        values[node] = value
    graph.outputs = [Port(node.name, values[node], FLOAT) for node in outputs]
    return graph


def _layer(builder: Builder, node: Node, sources: list[Value], filters: FiltersByName) -> Value:
    match node.entry:
        case schema.ReshapeEntry():
            return builder.reshape(sources[0], (1, *node.shape), "reshape")
        case schema.PoolEntry(type=kind):
            return builder.pool(sources[0], kind, node.window)
        case schema.SoftmaxEntry():
            return builder.softmax(sources[0], -1, Normalize())
        case schema.AddEntry():
            return builder.apply("add", *sources)
        case schema.LayerNormEntry(epsilon=epsilon):
            return builder.layer_norm(sources[0], Standardize(*filters[node.name], epsilon))
        case schema.MatmulEntry(transpose=transpose):
            left, right = (builder.reshape(it, image_shape(it.shape)) for it in sources)
            right = builder.transpose(right, (0, 2, 1), "transpose") if transpose else right
            return builder.reshape(builder.multiply(left, right), (1, *node.shape))
        case schema.DenseEntry():
            return builder.dense(builder.reshape(sources[0], (1, -1)), Filters(*filters[node.name]))
    type: Literal["conv", "depthwise"] = (
        "conv" if isinstance(node.entry, schema.ConvEntry) else "depthwise"
    )
    operation = Convolve(type, Filters(*filters[node.name]), node.window, node.groups)
    return builder.convolve(sources[0], operation)
