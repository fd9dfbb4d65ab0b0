"""Checks a network YAML file's layers and works out their shapes, before any weight is made."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pydantic import ValidationError

from cotune.graph import limits
from cotune.graph.limits import shape_text
from cotune.graph.names import Names
from cotune.problems import FollowsFromEarlier, not_one_of, quote
from cotune.readers.yaml import schema
from cotune.readers.yaml.document import Document
from cotune_sw.operators import NO_PADDING, UNIT, Padding, Pair, Shape, Window, image_shape


@dataclass(frozen=True, eq=False)
class Node:
    """A layer, or with no `entry` an input of the network."""

    name: str
    shape: tuple[int, ...]
    count: int = 1
    entry: schema.Entry | None = None
    sources: tuple[Node, ...] = field(default=(), repr=False)
    window: Window = field(default_factory=Window)
    groups: int = 1
    weight_shape: tuple[int, ...] | None = None  # as in `Convolution`, or a gain for each value


class Outline:
    """The `nodes` of a file in order. What is wrong goes to the document's problems."""

    def __init__(self, document: Document, header: schema.NetworkFile | None) -> None:
        layers = document.data["layers"]
        given = [_given_name(layer) for layer in layers]
        self._names = Names(filter(None, given))
        self.nodes: list[Node] = []
        self._document, self._given = document, set(given)
        self._by_name: dict[str, Node | None] = {}
        self._previous = ""
        if header is None or header.input:
            self._previous = self._names.unique("input")
            self._by_name[self._previous] = None
            self._read_main_input()
        for index, layer in enumerate(layers):
            self._read_layer(index, layer, given[index])

    def _read_main_input(self) -> None:
        try:
            section = schema.Input.model_validate(self._document.data.get("input"))
            self._by_name[self._previous] = self._add_input(self._previous, section, 1)
        except ValidationError:
            pass  # already among the header's problems
        except ValueError as error:
            self._document.problems.add(str(error), self._document.line(["input"]))

    def _add_input(self, name: str, section: schema.Input, count: int) -> Node:
        node = Node(name, (section.height, section.width, section.channels), count)
        limits.check_tensor(node.shape, "the input")
        self.nodes.append(node)
        return node

    def _read_layer(self, index: int, layer: object, name: str | None) -> None:
        location = ("layers", index)
        subject = f"layer {quote(name) if name else index + 1}: "
        node = None
        try:
            kind = _layer_type(layer)
            name = name or self._names.numbered(kind)
            entry = self._document.validate(schema.LAYER_TYPES[kind], layer, location, subject)
            if name in self._by_name:
                raise ValueError("an earlier layer has this name")
            if entry is not None:
                node = _shaped(name, entry, self._sources(name, entry))
                limits.check_tensor(node.shape, "the output")
                self.nodes.append(node)
        except ValueError as error:
            node = None
            self._document.problems.add(f"{subject}{error}", self._document.line(location))
        except FollowsFromEarlier:
            pass
        self._previous = name or self._names.numbered("layer")
        self._by_name[self._previous] = node

    def _sources(self, name: str, entry: schema.Entry) -> tuple[Node, ...]:
        if entry.input and entry.sources is not None:
            raise ValueError("it has both `input` and `from`; keep one")
        names = [self._previous] if entry.sources is None else entry.sources
        if isinstance(entry, schema.AddEntry):
            if len(names) != 2:
                raise ValueError("an add needs two layers to sum, as in `from: [first, second]`")
        elif isinstance(entry, schema.MatmulEntry):
            if len(names) != 2:
                raise ValueError("a matmul needs two layers, as in `from: [left, right]`")
        elif len(names) != 1:
            raise ValueError(f"a {entry.type} reads one layer, but `from` names {len(names)}")
        if entry.input:
            input_name = self._names.unique(f"{name}_input")
            return (self._add_input(input_name, entry.input, entry.count or 1),)
        if entry.sources is None and not self._previous:
            raise ValueError("it has nothing to read: give the file or this layer an `input`")
        unknown = [self._why_unknown(source) for source in names if source not in self._by_name]
        if unknown:
            raise ValueError("; ".join(unknown))
        sources = tuple(filter(None, map(self._by_name.get, names)))
        if len(sources) < len(names):
            raise FollowsFromEarlier
        if entry.count not in (None, sources[0].count):
            raise ValueError(
                f"`count` needs the layer's own `input`; this layer inherits {sources[0].count} "
                f"from {quote(sources[0].name)}"
            )
        return sources

    def _why_unknown(self, source: str) -> str:
        if source in self._given:
            return f"`from` names {quote(source)}, which does not come before this layer"
        return "`from` names the " + not_one_of("layer", source, self._by_name)


def _given_name(layer: object) -> str | None:
    name = layer.get("name") if isinstance(layer, dict) else None
    return name if isinstance(name, str) else None


def _layer_type(layer: object) -> str:
    if not isinstance(layer, dict):
        raise ValueError(f"{quote(layer)} should be `key: value` pairs, as in {{type: softmax}}")
    kind = layer.get("type")
    if kind is None:
        raise ValueError(f"'type' is missing from its keys, {quote(list(layer))}")
    kind = kind.lower() if isinstance(kind, str) else kind
    if kind in ("relu", "relu6", "leaky_relu", "sigmoid", "tanh", "hard_swish"):
        raise ValueError(f"{kind} is not a layer: put `activation: {kind}` on the layer before")
    if not isinstance(kind, str) or kind not in schema.LAYER_TYPES:
        raise ValueError(not_one_of("type", kind, schema.LAYER_TYPES))
    return kind


def _shaped(name: str, entry: schema.Entry, sources: tuple[Node, ...]) -> Node:
    shape, window, groups = sources[0].shape, Window(), 1
    weight_shape: tuple[int, ...] | None = None
    match entry:
        case schema.Sliding():
            image = _image(sources[0])
            window = _window(image, entry.kernel, entry.stride, entry.dilation, entry.padding)
            filters, groups = _filters_and_groups(entry, image.channels)
            weight_shape = (filters, *entry.kernel, image.channels // groups)
            shape = (*window.output_size(image), filters)
        case schema.DenseEntry():
            shape, weight_shape = (entry.units,), (entry.units, 1, 1, math.prod(shape))
        case schema.PoolEntry():
            image = _image(sources[0])
            window = _pool_window(entry, image)
            shape = (*window.output_size(image), image.channels)
        case schema.AddEntry():
            _check_addable(*sources)
        case schema.LayerNormEntry():
            weight_shape = shape[-1:]
        case schema.MatmulEntry():
            shape = _product_shape(entry, *sources)
        case schema.ReshapeEntry():
            shape = _reshaped(shape, entry.shape)
    return Node(name, shape, sources[0].count, entry, sources, window, groups, weight_shape)


def _image(source: Node) -> Shape:
    if len(source.shape) != 3:
        raise ValueError(
            f"it needs height x width x channels, but {quote(source.name)} gives "
            f"{shape_text(source.shape)} values; put a reshape between them"
        )
    return Shape(*source.shape)


def _window(
    image: Shape, kernel: Pair, stride: Pair, dilation: Pair, padding: Padding | str
) -> Window:
    window = Window(kernel, stride, dilation, NO_PADDING if isinstance(padding, str) else padding)
    if padding == "same":
        window = window.padded_same(image)
    limits.check_window(window, image)
    return window


def _pool_window(entry: schema.PoolEntry, image: Shape) -> Window:
    kernel = entry.kernel if isinstance(entry.kernel, Pair) else Pair(*image[:2])
    window = _window(image, kernel, entry.stride or kernel, UNIT, entry.padding)
    if max(window.padding[:2]) >= kernel.y or max(window.padding[2:]) >= kernel.x:
        raise ValueError(
            f"the padding {list(window.padding)} must be less than the {shape_text(kernel)} "
            "kernel, or a window would hold no pixel"
        )
    return window


def _filters_and_groups(entry: schema.Sliding, channels: int) -> tuple[int, int]:
    if isinstance(entry, schema.ConvEntry):
        if channels % entry.groups or entry.filters % entry.groups:
            raise ValueError(
                f"{entry.groups} groups must divide both its {channels} input channels "
                f"and its {entry.filters} filters"
            )
        return entry.filters, entry.groups
    return channels * getattr(entry, "multiplier", 1), channels


def _check_addable(first: Node, second: Node) -> None:
    if first.shape != second.shape:
        raise ValueError(
            f"it adds different shapes: {quote(first.name)} is {shape_text(first.shape)} "
            f"and {quote(second.name)} is {shape_text(second.shape)}"
        )
    _check_counts("adds", first, second)


def _product_shape(entry: schema.MatmulEntry, left: Node, right: Node) -> tuple[int, ...]:
    first, (batch, rows, columns) = (image_shape(it.shape) for it in (left, right))
    second = (batch, columns, rows) if entry.transpose else (batch, rows, columns)
    batches = {first[0], second[0]} - {1}
    if first[2] != second[1] or len(batches) > 1:
        raise ValueError(
            f"it cannot multiply {shape_text(first)} ({quote(left.name)}) by {shape_text(second)} "
            f"({quote(right.name)}): it needs batch x M x K, and batch x K x N"
        )
    _check_counts("multiplies", left, right)
    return (max(batches, default=1), first[1], second[2])[-max(len(left.shape), len(right.shape)) :]


def _check_counts(verb: str, first: Node, second: Node) -> None:
    if first.count != second.count:
        raise ValueError(
            f"it {verb} different counts: {quote(first.name)} has {first.count} instances "
            f"and {quote(second.name)} has {second.count}"
        )


def _reshaped(shape: tuple[int, ...], wanted: list[int]) -> tuple[int, ...]:
    size = math.prod(shape)
    rest = size // max(math.prod(length for length in wanted if length != -1), 1)
    result = tuple(rest if length == -1 else length for length in wanted)
    if wanted.count(-1) > 1 or min(result) < 1 or math.prod(result) != size:
        raise ValueError(f"the {size} values of {shape_text(shape)} do not make the shape {wanted}")
    return result
