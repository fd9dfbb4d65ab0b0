"""Builds small .tflite files, and runs LiteRT's reference kernels and TensorFlow Lite Micro."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from tflite_micro.python.tflite_micro import runtime

from cotune.network.reference import sample_inputs
from cotune.readers import read_network
from cotune_sw.layers import Step
from cotune_sw.operators import DType
from cotune_sw.reference import disagreement, evaluate


class ModelBuilder:
    """A model under construction. Tensors are numbers; `graph` is open to further changes."""

    def __init__(self, dtype="int8", seed=0):
        self.dtype, self.random = dtype, np.random.default_rng(seed)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    @classmethod
    def load(cls, path):
        builder = cls()
        builder.model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
        builder.graph = builder.model.subgraphs[0]
        return builder

    def tensor(self, shape, scale=0.05, zero_point=None, *, dtype=None, axis=0):
        dtype = dtype or self.dtype
        tensor = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        tensor.name = f"scope/tensor;{len(self.graph.tensors)}"
        if dtype != "float32" and scale is not None:
            scales = np.atleast_1d(scale).tolist()
            zero_point = int(self.random.integers(-40, 40)) if zero_point is None else zero_point
            zero_point += 128 * (dtype == "uint8")  # given as for int8
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero_point] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def like(self, other, shape):
        """A tensor with the scale and zero point of another."""
        index = self.tensor(shape)
        self.graph.tensors[index].quantization = self.graph.tensors[other].quantization
        return index

    def values(self, shape, scale):
        """A constant of the model's type."""
        if self.dtype == "float32":
            return self.constant(self.random.standard_normal(shape, np.float32))
        return self.constant(
            self.random.integers(-127, 128, shape, np.int8).view(self.dtype), scale
        )

    def input(self, shape, *quantization, **options):
        self.graph.inputs.append(self.tensor(shape, *quantization, **options))
        return self.graph.inputs[-1]

    def constant(self, values, scale=None, axis=0):
        index = self.tensor(values.shape, scale, 0, dtype=values.dtype.name, axis=axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.ravel(values).view(np.uint8).copy()))
        return index

    def filters(self, shape, axis=0, *, per_channel=True, bias=True):
        """Weights and biases for an input of the default scale; `axis` counts the filters."""
        count = shape[axis]
        deviation = (np.prod(shape) / count) ** -0.5
        if self.dtype == "float32":
            weights = self.constant(self.random.normal(0, 3 * deviation, shape).astype(np.float32))
            biases = self.constant(self.random.normal(0, 1, count).astype(np.float32))
        else:
            scales = deviation / 128 * self.random.uniform(0.5, 1.5, count if per_channel else 1)
            whole = self.random.integers(-127, 128, shape, np.int8).view(self.dtype)
            weights = self.constant(whole, scales, axis)
            if self.dtype == "uint8":
                self.graph.tensors[weights].quantization.zeroPoint = [120]
            biases = self.constant(self.random.integers(-999, 999, count, np.int32), scales * 0.05)
        return [weights, biases if bias else -1]

    def operator(self, kind, inputs, output, options=None, **fields):
        """Adds an operator, whose output becomes the model's. `options` names a schema table."""
        code = getattr(schema.BuiltinOperator, kind)
        operator = schema.OperatorT(len(self.model.operatorCodes), inputs, [output])
        self.model.operatorCodes.append(
            schema.OperatorCodeT(
                deprecatedBuiltinCode=min(code, 127),
                builtinCode=code,
                version=2 if kind == "BROADCAST_TO" else 1,
            )
        )
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")(**fields)
        self.graph.operators.append(operator)
        self.graph.outputs = [output]
        return output

    def save(self, folder):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path = folder / "model.tflite"
        path.write_bytes(builder.Output())
        return path


def run_litert(path, inputs, tensors=None):
    """The tensors with these numbers, or the output of each operator in the file's order."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    given = list(zip(interpreter.get_input_details(), inputs, strict=True))
    for detail, values in given:
        if values.size != detail["shape"].prod():
            detail["shape"] = (1, *values.shape)
            interpreter.resize_tensor_input(detail["index"], detail["shape"])
    interpreter.allocate_tensors()
    for detail, values in given:
        interpreter.set_tensor(detail["index"], values.reshape(detail["shape"]))
    interpreter.invoke()
    if tensors:
        return [interpreter.get_tensor(index) for index in tensors]
    graph = schema.Model.GetRootAs(path.read_bytes()).Subgraphs(0)
    operators = map(graph.Operators, range(graph.OperatorsLength()))
    return [interpreter.get_tensor(operator.Outputs(0)) for operator in operators]


def assert_matches_litert(path, inputs=None):
    """Checks each layer on the inputs that LiteRT gave it. Returns LiteRT's last tensor."""
    network = read_network(path)
    inputs = inputs or list(sample_inputs(network.inputs).values())
    values = dict(zip(network.inputs, inputs, strict=True))
    for layer, expected in zip(network.layers, run_litert(path, inputs), strict=True):
        step = Step((layer,))
        operands = [values[tensor] for tensor in layer.inputs]
        assert expected.shape in (layer.output.shape, (1, *layer.output.shape))
        if layer.operator.type == "dense" and layer.output.dtype is DType.INT8:
            # LiteRT rounds once here, where TensorFlow Lite Micro rounds twice.
            ours = evaluate(layer.operator, *operands).astype(int).reshape(expected.shape)
            assert np.abs(ours - expected).max() <= 1
        else:
            assert disagreement(step, operands, expected) is None, layer.name
        values[layer.output] = expected
    return expected


def run_micro(path, inputs, outputs=1):
    """The model's outputs from TensorFlow Lite Micro."""
    interpreter = runtime.Interpreter.from_file(str(path), arena_size=2**24)
    for index, values in enumerate(inputs):
        shape = interpreter.get_input_details(index)["shape"]
        interpreter.set_input(np.ascontiguousarray(values).reshape(shape), index)
    interpreter.invoke()
    return [interpreter.get_output(index) for index in range(outputs)]


def run_strictest(path, inputs, folder):
    """The outputs from TensorFlow Lite Micro, or from LiteRT if that lacks an operator.

    The former takes every shape from the file, so it gets a copy with those that LiteRT found.
    """
    model, inputs = ModelBuilder.load(path), list(inputs)
    graph, codes = model.graph, model.model.operatorCodes
    written = [index for operator in graph.operators for index in operator.outputs]
    arrays = dict(zip(written, run_litert(path, inputs, written), strict=True))
    # It has no TILE, and its SPACE_TO_BATCH_ND pads with a byte that it never sets.
    lacking = (schema.BuiltinOperator.TILE, schema.BuiltinOperator.SPACE_TO_BATCH_ND)
    if any(it.builtinCode in lacking for it in codes):
        return [arrays[index] for index in graph.outputs]
    for index, array in arrays.items():
        graph.tensors[index].shape = list(array.shape)
        if array.dtype == np.int32:
            graph.tensors[index].buffer = graph.tensors[model.constant(array)].buffer
    graph.operators = [it for it in graph.operators if arrays[it.outputs[0]].dtype != np.int32]
    return run_micro(model.save(folder), inputs, len(graph.outputs))
