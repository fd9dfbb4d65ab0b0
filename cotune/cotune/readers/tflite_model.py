"""Reads a `.tflite` model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cotune.network import Network
from cotune.readers import limits
from cotune.readers.names import Names, is_usable
from cotune.readers.problems import Problems, quote
from cotune.readers.tflite_file import FileGraph, FileOperator, FileTensor, read_graph
from cotune.readers.tflite_operators import CONVERTERS, Site
from cotune_sw.layers import Layer, Tensor
from cotune_sw.operators import Add, Clamp, Convolution, DType, Pool, Window

_SCALES = (2.0**-64, 2.0**32)  # keep every ratio of two within float32


def read(path: Path, dtype: DType | None) -> Network:
    graph, problems = read_graph(path), Problems(path)
    operators = _needed(graph)
    builder = _Builder(graph, problems)
    inputs = [builder.add_input(tensor) for tensor in dict.fromkeys(graph.inputs)]
    for operator in operators:
        builder.add_operator(operator)
    builder.report()
    outputs = tuple(builder.tensors[tensor] for tensor in dict.fromkeys(graph.outputs))
    types = {tensor.dtype for tensor in builder.tensors.values()}
    if len(types) > 1:
        problems.fail("a model that is part int8 and part float32 is not supported")
    if dtype and types != {dtype}:
        problems.fail(f"the model is {types.pop()}, and cannot be read as {dtype}")
    return Network(
        name=path.stem,
        inputs=tuple(filter(None, inputs)),
        layers=_fold_clamps(builder.layers, outputs),
        outputs=outputs,
        real_weights=True,
        notes=_notes(graph, operators),
    )


def _needed(graph: FileGraph) -> list[FileOperator]:
    """Leaves out what no output's values depend on, such as the arithmetic of a reshape's shape."""
    wanted: set[FileTensor | None] = set(graph.outputs)
    needed = []
    for operator in reversed(graph.operators):
        if wanted.intersection(operator.outputs) or not operator.outputs:
            needed.append(operator)
            wanted.update(operator.inputs[:1] if operator.kind == "RESHAPE" else operator.inputs)
    return needed[::-1]


def _notes(graph: FileGraph, needed: Sequence[FileOperator]) -> tuple[str, ...]:
    notes = []
    if any(tensor.signature[:1] == (-1,) for tensor in graph.inputs):
        notes.append("The model's batch size is open; it is read as 1.")
    if spare := sorted({operator.kind for operator in set(graph.operators) - set(needed)}):
        notes.append(f"Operators that decide no output's values are left out: {', '.join(spare)}.")
    if graph.subgraphs > 1:
        notes.append(f"The model has {graph.subgraphs} subgraphs; only the first is read.")
    return tuple(notes)


class _Builder:
    """Converts operators in order, and goes on after one that fails."""

    def __init__(self, graph: FileGraph, problems: Problems) -> None:
        self.layers: list[Layer] = []
        self.tensors: dict[FileTensor, Tensor] = {}
        self._graph, self._problems = graph, problems
        self._written: set[FileTensor] = set(graph.inputs)
        self._failures: dict[tuple[str, str], list[FileOperator]] = {}
        self._weights = 0
        self._names = Names()
        # Users name these in .npz files. Other tensors are named after their layers.
        self._port_names = {
            tensor: self._names.unique(tensor.name if is_usable(tensor.name) else role)
            for role, tensors in (("input", graph.inputs), ("output", graph.outputs))
            for tensor in dict.fromkeys(tensors)
        }

    def add_input(self, tensor: FileTensor) -> Tensor | None:
        try:
            if -1 in tensor.signature[1:]:
                raise ValueError("only its batch size may be open; export with a fixed shape")
            self.tensors[tensor] = _activation(tensor, self._port_names[tensor], "it")
        except ValueError as error:
            self._problems.add(f"input {quote(tensor.name)}: {error}")
        return self.tensors.get(tensor)

    def add_operator(self, operator: FileOperator) -> None:
        try:
            self.layers.append(self._layer(operator))
        except ValueError as error:
            self._failures.setdefault((operator.kind, str(error)), []).append(operator)
        self._written.update(operator.outputs)

    def report(self) -> None:
        """Raises `InputError` if anything failed, with one line for each cause."""
        for (kind, cause), operators in self._failures.items():
            self._problems.add(f"{kind} ({_places(operators)}): {cause}")
        for tensor in self._graph.outputs:
            if tensor not in self._written or tensor in self._graph.inputs:
                self._problems.add(f"no operator computes the output {quote(tensor.name)}")
        if not self._graph.outputs:
            self._problems.add("the model has no outputs")
        self._problems.check()

    def _layer(self, operator: FileOperator) -> Layer:
        converter = CONVERTERS.get(operator.kind)
        if converter is None:
            raise ValueError("this operator is not supported")
        sources = tuple(filter(None, operator.inputs[: converter.arity]))
        if len(sources) != converter.arity or len(operator.outputs) != 1:
            raise ValueError("it has the wrong number of inputs or outputs")
        if converter.arity > 1 and len(operator.inputs) > converter.arity:
            raise ValueError(f"it has more than {converter.arity} inputs")
        result, name = operator.outputs[0], self._names.numbered(converter.layer_name)
        if result in self._written:
            raise ValueError("its output is written twice")
        inputs = tuple(map(self._source, sources))
        output = _activation(result, self._port_names.get(result, name), "its output")
        self.tensors[result] = output
        for source in inputs:
            if source.dtype is not output.dtype:
                raise ValueError(f"going from {source.dtype} to {output.dtype} is not supported")
        converted = converter.convert(Site(operator, inputs, output))
        self._weights += converted.weights.size if isinstance(converted, Convolution) else 0
        if self._weights > limits.WEIGHT_ELEMENTS:
            self._problems.fail(f"there are over {limits.WEIGHT_ELEMENTS:,} weights, the limit")
        return Layer(name, converted, inputs, output)

    def _source(self, tensor: FileTensor) -> Tensor:
        if tensor not in self._written:
            if tensor.data.size:
                raise ValueError("a constant in place of a computed input is not supported")
            raise ValueError("it reads a tensor that no earlier operator writes")
        # After an operator that failed, the file's own description lets the checks go on.
        return self.tensors.get(tensor) or _activation(tensor, "", "its input")


def _places(operators: Sequence[FileOperator]) -> str:
    first = operators[0]
    text = f"operator {first.index}"
    if first.outputs:
        text += f", which writes {quote(first.outputs[0].name)}"
    return text + (f", and {len(operators) - 1} more" if operators[1:] else "")


def _activation(tensor: FileTensor, name: str, role: str) -> Tensor:
    if tensor.type not in list(DType):
        raise ValueError(f"{role} is {tensor.type}; only int8 and float32 are supported")
    if tensor.oddity:
        raise ValueError(f"{role} {tensor.oddity}, which is not supported")
    limits.check_tensor(tensor.shape, role)
    has_batch_axis = len(tensor.shape) > 1 and tensor.shape[0] == 1
    shape = tensor.shape[1:] if has_batch_axis else tensor.shape or (1,)
    if tensor.type == DType.FLOAT32:
        return Tensor(name, shape, DType.FLOAT32)
    if len(tensor.scales) != 1 or len(tensor.zero_points) != 1:
        raise ValueError(f"{role} is int8, and needs exactly one scale and one zero point")
    scale, zero_point = tensor.scales.item(), tensor.zero_points.item()
    if not (_SCALES[0] <= scale <= _SCALES[1] and -128 <= zero_point <= 127):
        raise ValueError(f"{role} has an impossible scale or zero point: {scale:g}, {zero_point}")
    return Tensor(name, shape, DType.INT8, scale, zero_point)


def _fold_clamps(layers: Sequence[Layer], outputs: Iterable[Tensor]) -> tuple[Layer, ...]:
    """Moves a float32 ReLU into the layer before it, where nothing else reads that layer."""
    readers = Counter([*outputs, *(tensor for layer in layers for tensor in layer.inputs)])
    folded: list[Layer] = []
    positions: dict[Tensor, int] = {}
    for layer in layers:
        operator, position = layer.operator, positions.get(layer.inputs[0])
        if (
            isinstance(operator, Pool)
            and operator.dtype is DType.FLOAT32
            and operator.window == Window()
            and position is not None
            and readers[layer.inputs[0]] == 1
            and isinstance(producer := folded[position].operator, Convolution | Pool | Add)
        ):
            low, high = operator.clamp
            clamp = Clamp(*(min(max(bound, low), high) for bound in producer.clamp))
            folded[position] = replace(
                folded[position], operator=replace(producer, clamp=clamp), output=layer.output
            )
            positions[layer.output] = position
        else:
            positions[layer.output] = len(folded)
            folded.append(layer)
    return tuple(folded)
