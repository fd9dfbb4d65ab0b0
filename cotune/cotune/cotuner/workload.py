"""A network as the co-tuner sees it: layer types, and the steps that hardware might run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cotune.fingerprint import fingerprint
from cotune.network import Network
from cotune_sw.layers import Layer, Step
from cotune_sw.memory_plan import is_alias
from cotune_sw.operators import UNIT, Add, Convolution, Lookup, Pool, Standalone


@dataclass(frozen=True, eq=False)
class LayerType:
    """Layers with the same operator, kernel, stride, input height and width, and number type."""

    name: str
    layers: tuple[Layer, ...]


class Workload:
    """What is the same for every design."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.layer_types = group_layers(network.layers)
        self.type_of = {layer: kind for kind in self.layer_types for layer in kind.layers}
        self.position = {layer: index for index, layer in enumerate(network.layers)}
        self.single = {layer: Step((layer,)) for layer in network.layers}
        self.fused = tuple(_fused_steps(network))
        self.geometry = {step: _geometry(step) for step in self.steps()}

    def steps(self, only_type: LayerType | None = None) -> list[Step]:
        """The steps to offer an accelerator. A type alone has nothing to fuse with."""
        layers = only_type.layers if only_type else self.network.layers
        layers = tuple(it for it in layers if not isinstance(it.operator, Standalone))
        singles = [self.single[layer] for layer in layers if not is_alias(self.single[layer])]
        return singles if only_type else [*singles, *self.fused]


def group_layers(layers: Sequence[Layer]) -> tuple[LayerType, ...]:
    """The layer types, in order of first appearance."""
    mixed = len({layer.operator.dtype for layer in layers}) > 1
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        name = _type_name(layer) + (f" {layer.operator.dtype}" if mixed else "")
        groups.setdefault(name, []).append(layer)
    return tuple(LayerType(name, tuple(members)) for name, members in groups.items())


def _type_name(layer: Layer) -> str:
    """Such as `conv 3x3/2 on 32x32`, where 2 is the stride."""
    operator = layer.operator
    name = operator.type
    if isinstance(operator, Convolution | Pool) and operator.type != "dense":
        kernel, stride = operator.window.kernel, operator.window.stride
        name += f" {kernel.y}x{kernel.x}"
        if stride != UNIT:
            name += f"/{stride.y}" if stride.y == stride.x else f"/{stride.y}x{stride.x}"
    height, width, _ = operator.input_shape
    return name if height == width == 1 else f"{name} on {height}x{width}"


def _fused_steps(network: Network) -> Iterator[Step]:
    """Each layer with the add, the lookup or both that alone read its output."""
    readers = Counter(tensor for layer in network.layers for tensor in layer.inputs)
    readers.update(network.outputs)
    sole_reader = {
        tensor: layer for layer in network.layers for tensor in layer.inputs if readers[tensor] == 1
    }
    for head in network.layers:
        if not isinstance(head.operator, Convolution | Pool | Add):
            continue
        chain = [head]
        for kind in (Lookup,) if isinstance(head.operator, Add) else (Add, Lookup):
            follower = sole_reader.get(chain[-1].output)
            if follower and isinstance(follower.operator, kind):
                chain.append(follower)
                yield Step(tuple(chain))


def _geometry(step: Step) -> str:
    """Equal for steps that differ only in a convolution's numbers, which cost no cycles."""
    head = step.head.operator
    outline: object = head
    if isinstance(head, Convolution):
        outline = (head.type, head.dtype, head.input_shape, head.window, head.weights.shape)
    epilogue = [
        (layer.operator, layer.inputs.index(before.output))
        for before, layer in zip(step.layers, step.layers[1:], strict=False)
    ]
    return fingerprint(outline, epilogue)
