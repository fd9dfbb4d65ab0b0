"""Reads a network YAML file."""

import math
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from cotune.graph import Encoding, finish, limits, quantization, random_weights
from cotune.graph.names import Names
from cotune.graph.quantization import CLAMPS, clamp_for, make_add
from cotune.graph.settings import Settings
from cotune.network import Network, Placeholder
from cotune.readers.yaml import schema
from cotune.readers.yaml.document import Document
from cotune.readers.yaml.floats import float_layers
from cotune.readers.yaml.graph import as_graph
from cotune.readers.yaml.outline import Node, Outline
from cotune.readers.yaml.weights_file import Filters, read_weights
from cotune_sw.fixed_point import make_rescale, round_half_away
from cotune_sw.layers import Layer, Tensor
from cotune_sw.operators import (
    Clamp,
    Convolution,
    DType,
    Elementwise,
    Lookup,
    Operand,
    Operator,
    Pool,
    Reshape,
    Shape,
    Softmax,
    image_shape,
)
from cotune_sw.operators.formulas.real import Real


def read(path: Path, settings: Settings) -> Network:
    document = Document(path)
    header, outline = _check(document, settings)
    read_by_some = {source for node in outline.nodes for source in node.sources}
    unread = [node for node in outline.nodes if node not in read_by_some]
    nodes = [node for node in outline.nodes if node.entry or node in read_by_some]
    filters = read_weights(path.parent / header.weights, nodes) if header.weights else {}
    if header.weights and header.dtype == DType.INT8:
        graph = as_graph(nodes, [node for node in unread if node.entry], filters)
        return replace(finish(graph, document.problems, settings), name=header.name or path.stem)
    builder = _Builder(DType(header.dtype), filters, outline.names)
    for node in nodes:
        builder.add(node)
    return Network(
        name=header.name or path.stem,
        inputs=tuple(builder.tensors[node] for node in nodes if node.entry is None),
        layers=tuple(builder.layers),
        outputs=tuple(builder.tensors[node] for node in unread if node.entry),
        placeholders=() if header.weights else _placeholders(nodes, DType(header.dtype)),
        notes=("No layer reads the file's `input`, so it is left out.",)
        if len(nodes) < len(outline.nodes)
        else (),
    )


def _placeholders(nodes: list[Node], dtype: DType) -> tuple[Placeholder, ...]:
    """Of a file that names no weights."""
    if any(node.weight_shape for node in nodes):
        remedy = "name an .npz file of them under `weights`, with `dtype: float32`"
        return (Placeholder("The weights are random", remedy),)
    if dtype is DType.INT8 and not all(map(_ignores_scales, nodes)):
        return (Placeholder("The int8 scales are invented", "give --dtype float32"),)
    return ()


def _ignores_scales(node: Node) -> bool:
    keeps_scale = isinstance(node.entry, schema.PoolEntry | schema.ReshapeEntry | None)
    return keeps_scale and getattr(node.entry, "activation", "none") in ("none", "relu")


def _check(document: Document, settings: Settings) -> tuple[schema.NetworkFile, Outline]:
    """Raises `InputError` unless the whole file makes sense."""
    problems, layers = document.problems, document.data.get("layers")
    header = document.validate(TypeAdapter(schema.NetworkFile), document.data)
    if not isinstance(layers, list):
        problems.check()
    if not 1 <= len(layers) <= limits.LAYERS:
        cause = f"there are {len(layers):,} layers; a network has 1 to {limits.LAYERS:,}"
        problems.fail(cause, document.line(["layers"]))
    dtype = settings.dtype or DType(header.dtype if header else "int8")
    outline = Outline(document, header)
    weights = sum(math.prod(node.weight_shape) for node in outline.nodes if node.weight_shape)
    if weights > limits.WEIGHT_ELEMENTS:
        problems.add(
            f"the layers have {weights:,} weights; the limit is {limits.WEIGHT_ELEMENTS:,}"
        )
    if settings.input_shapes:
        problems.add("--input-shape does not apply to a YAML file, which states every size")
    if header and header.weights and dtype is DType.INT8:
        if settings.dtype is None:
            cause = "`weights` needs `dtype: float32`; --dtype int8 then quantises them"
            problems.add(cause, document.line(["weights"]))
        elif any(node.count > 1 for node in outline.nodes):
            problems.add("a network with a `count` cannot be quantised")
    elif header and settings.samples is not None:
        problems.add("--calibrate has nothing to do: without `weights`, they are drawn as int8")
    problems.check()
    assert header is not None
    return header.model_copy(update={"dtype": dtype}), outline


class _Builder:
    """Gives checked nodes their weights and scales, in order."""

    def __init__(self, dtype: DType, filters: Filters, names: Names) -> None:
        self.layers: list[Layer] = []
        self.tensors: dict[Node, Tensor] = {}
        self._samples: dict[Node, np.ndarray] = {}
        self._dtype, self._filters, self._names = dtype, filters, names
        self._random = np.random.default_rng(0)

    def add(self, node: Node) -> None:
        if node.entry is None:
            self._samples[node] = random_weights.input_sample(self._random, self._dtype)
            self.tensors[node] = self._tensor(node, random_weights.INPUT_SCALE, 0)
            return
        activation = getattr(node.entry, "activation", "none")
        bounds = CLAMPS.get(activation, CLAMPS["none"])
        sources = tuple(self.tensors[source] for source in node.sources)
        output, sample = self._output(node, bounds)
        if activation not in CLAMPS:
            output = replace(output, name=self._names.unique(f"{node.name}_linear"))
        if isinstance(node.entry, schema.LayerNormEntry | schema.MatmulEntry):
            affine = self._affine(node) if node.weight_shape else None
            self.layers += float_layers(node, sources, output, bounds, affine, self._names)
        else:
            operator = self._operator(node, sources, output, bounds)
            self.layers.append(Layer(node.name, operator, sources, output))
        self.tensors[node], self._samples[node] = output, np.clip(sample, *bounds)
        if activation not in CLAMPS:
            self._add_activation(node, activation)

    def _affine(self, node: Node) -> tuple[np.ndarray, np.ndarray]:
        if self._filters:
            return self._filters[node.name]
        return random_weights.draw_affine(self._random, node.shape[-1])

    def _tensor(self, node: Node, scale: float, zero_point: int) -> Tensor:
        if self._dtype is DType.FLOAT32:
            scale, zero_point = 1.0, 0
        return Tensor(node.name, node.shape, self._dtype, scale, zero_point, node.count)

    def _output(self, node: Node, bounds: Clamp) -> tuple[Tensor, np.ndarray]:
        """The node's tensor, and its sample before the activation."""
        source, sample = self.tensors[node.sources[0]], self._samples[node.sources[0]]
        match node.entry:
            case schema.ReshapeEntry():
                return self._tensor(node, source.scale, source.zero_point), sample
            case schema.PoolEntry(type=kind):
                sample = random_weights.pool_sample(self._random, kind, node.window, sample)
                return self._tensor(node, source.scale, source.zero_point), sample
            case schema.SoftmaxEntry():
                fixed = quantization.SOFTMAX_SCALE, quantization.SOFTMAX_ZERO_POINT
                sample = random_weights.softmax_sample(self._random, node.shape[-1], sample)
                return self._tensor(node, *fixed), sample
            case schema.AddEntry():
                sample = sample + self._samples[node.sources[1]]
            case schema.LayerNormEntry():
                sample = self._random.standard_normal(len(sample))
            case schema.MatmulEntry():
                terms, right = node.sources[0].shape[-1], self._samples[node.sources[1]]
                sample = random_weights.product_sample(self._random, terms, sample, right)
            case _:
                sample = random_weights.convolution_sample(self._random)
        likely = random_weights.likely_range(sample, bounds)
        return self._tensor(node, *random_weights.scale_and_zero_point(likely)), sample

    def _operator(
        self, node: Node, sources: tuple[Tensor, ...], output: Tensor, bounds: Clamp
    ) -> Operator:
        image = image_shape(sources[0].shape)
        match node.entry:
            case schema.ReshapeEntry():
                return Reshape(self._dtype, image)
            case schema.PoolEntry(type=kind):
                return Pool(kind, self._dtype, image, node.window, clamp_for(bounds, output))
            case schema.SoftmaxEntry():
                return Softmax(self._dtype, image, sources[0].scale)
            case schema.AddEntry():
                return make_add(sources[0], sources[1], output, bounds)
            case schema.Sliding():
                return self._convolution(node, image, output, bounds)
            case _:
                return self._convolution(node, Shape(1, 1, math.prod(image)), output, bounds)

    def _convolution(self, node: Node, image: Shape, output: Tensor, bounds: Clamp) -> Convolution:
        assert node.entry and node.weight_shape
        make = partial(Convolution, node.entry.type, self._dtype, image, node.window, node.groups)
        clamp = clamp_for(bounds, output)
        if self._filters:
            return make(*self._filters[node.name], clamp)
        source, sample = self.tensors[node.sources[0]], self._samples[node.sources[0]]
        weights, scales, bias = random_weights.draw_filters(
            self._random, self._dtype, node.weight_shape, node.window, image, sample
        )
        if self._dtype is DType.FLOAT32:
            return make(weights, bias.astype(np.float32), clamp)
        scales = scales * source.scale
        whole_bias = round_half_away(bias / scales).astype(np.int32)
        rescale = make_rescale(scales / output.scale)
        return make(weights, whole_bias, clamp, rescale, source.zero_point, output.zero_point)

    def _add_activation(self, node: Node, activation: str) -> None:
        parameters = np.array(schema.parameters_of(activation), np.float32).tolist()
        function, source = Real(activation, tuple(parameters)), self.tensors[node]
        reachable = function.compute((np.arange(-128, 128) - source.zero_point) * source.scale)
        values = Clamp(reachable.min(), reachable.max())
        output = self._tensor(node, *random_weights.scale_and_zero_point(values))
        operator: Operator = Elementwise(function, (Operand(self._dtype, node.shape),))
        if self._dtype is DType.INT8:
            table = quantization.tflite_table(
                function, source, Encoding(output.dtype, output.scale, output.zero_point)
            )
            assert table is not None
            operator = Lookup(activation, image_shape(node.shape), table)
        name = self._names.unique(f"{node.name}_{activation}")
        self.layers.append(Layer(name, operator, (source,), output))
        self.tensors[node], self._samples[node] = output, function.compute(self._samples[node])
