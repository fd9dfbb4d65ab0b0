"""Lowers activations, arithmetic and softmax."""

import math
from collections.abc import Sequence

import numpy as np

from cotune.graph import quantization
from cotune.graph.assembly import ALL_INT8, Assembly, decoded, without_batch
from cotune.graph.nodes import FLOAT, Apply, Encoding, Normalize
from cotune.graph.quantization import CLAMPS, check_factor, clamp_for
from cotune.graph.views import View
from cotune_sw.fixed_point import add_rescales, make_rescale
from cotune_sw.layers import Tensor
from cotune_sw.operators import (
    Add,
    DType,
    Elementwise,
    LogSoftmax,
    Operand,
    Operator,
    Softmax,
    image_shape,
)
from cotune_sw.operators.formulas import Formula
from cotune_sw.operators.formulas.integer import Prelu, Product, Sum
from cotune_sw.operators.formulas.real import Real

INTEGER_FUNCTIONS = ("add", "subtract", "multiply", "prelu")


def lower_apply(
    assembly: Assembly, operation: Apply, views: Sequence[View], output: Encoding
) -> View:
    """In int8 if it is a table of one tensor, or one of `INTEGER_FUNCTIONS` of int8 operands."""
    computed = [view for view in views if view.tensors]
    real = Real(operation.function, operation.parameters, operation.clamp)
    if FLOAT not in (output, *(view.encoding for view in computed)):
        formula = _integer_formula(operation, [view.encoding for view in views], output)
        shape = np.broadcast_shapes(*(view.shape for view in views))
        if len(computed) == 1 and all(it.tensors or it.index.size == 1 for it in views):
            table = _table(assembly, real, formula, views, output)
            source = computed[0].map(lambda index: index.reshape(shape))
            return assembly.look_up(source, _name(operation), table, output)
        if formula:
            return _combined(assembly, formula, views, output)
    views = [assembly.convert(view, FLOAT) for view in views]
    if len(views) == 1:
        return assembly.compute(views[0], real, FLOAT)
    return _combined(assembly, real, views, FLOAT)


def lower_softmax(assembly: Assembly, operation: Normalize, view: View, output: Encoding) -> View:
    """In int8 if its output is encoded as TensorFlow Lite prescribes."""
    is_integer = (
        FLOAT not in (view.encoding, output)
        and not operation.logarithm
        and output.zero_point == quantization.SOFTMAX_ZERO_POINT
        and math.isclose(output.scale, quantization.SOFTMAX_SCALE, rel_tol=1e-3)
        and operation.beta * view.encoding.scale > 2**-26
    )
    if not is_integer:
        view, output = assembly.convert(view, FLOAT), FLOAT
    shape = without_batch(view.shape)
    operator: Operator
    if operation.logarithm:
        operator = LogSoftmax(math.prod(shape[:-1]), shape[-1])
    else:
        operator = Softmax(output.dtype, image_shape(shape), operation.beta * view.encoding.scale)
    tensor = assembly.add(operator.type, operator, [assembly.store(view)], shape, output)
    return View.of(tensor, view.shape, output)


def _name(operation: Apply) -> str:
    names = (name for name in ("relu", "relu6") if CLAMPS[name] == operation.clamp)
    return next(names, "clip") if operation.function == "clip" else operation.function


def _integer_formula(
    operation: Apply, sources: Sequence[Encoding], output: Encoding
) -> Formula | None:
    if operation.function not in INTEGER_FUNCTIONS or FLOAT in sources:
        return None
    first, second = sources
    common = operation.function, (first.zero_point, second.zero_point)
    finish = output.zero_point, clamp_for(operation.clamp, output)
    if operation.function in ("add", "subtract"):
        check_factor(max(first.scale, second.scale) / output.scale)
        inputs, rescale = add_rescales(first.scale, second.scale, output.scale)
        return Sum(*common, rescale, *finish, inputs)
    check_factor(256 * first.scale * second.scale / output.scale)
    scales = np.array([first.scale, second.scale, output.scale], np.float32)
    product = make_rescale(scales[0] * scales[1] / scales[2])
    if operation.function == "multiply":
        return Product(*common, product, *finish)
    check_factor(first.scale / output.scale)
    return Prelu(*common, product, *finish, make_rescale(scales[0] / scales[2]))


def _table(
    assembly: Assembly, real: Real, formula: Formula | None, views: Sequence[View], output: Encoding
) -> np.ndarray:
    operands = [ALL_INT8 if (it := view.constants()) is None else it.ravel() for view in views]
    if assembly.graph.rounds_as_tflite:
        if formula:
            return formula.compute(*operands)
        table = quantization.tflite_table(real, views[0].encoding, output)
        if table is not None:
            return table
    numbers = (decoded(it, view.encoding) for it, view in zip(operands, views, strict=True))
    return assembly.encoded(real.compute(*numbers), output)


def _combined(
    assembly: Assembly, formula: Formula, views: Sequence[View], output: Encoding
) -> View:
    """Of two operands, in the order of axes that the larger one has in memory."""
    rank = max(len(view.shape) for view in views)
    views = [it.map(lambda index: index[(None,) * (rank - index.ndim) + (...,)]) for it in views]
    largest = max(reversed(views), key=lambda view: (bool(view.tensors), view.index.size))
    axes = largest.natural_axes()
    views = [view.map(lambda index: index.transpose(axes)) for view in views]
    whole = np.broadcast_shapes(*(view.shape for view in views))
    inputs = [assembly.store(view) for view in views if view.tensors]
    shape = next((it.shape for it in inputs if math.prod(it.shape) == math.prod(whole)), None)
    shape = shape or without_batch(whole)
    operator: Operator
    if formula.type == "add" and len(inputs) == 2 and views[0].shape == views[1].shape:
        operator = _plain_add(formula, inputs[0])
    else:
        operands = (Operand(output.dtype, view.shape, view.constants()) for view in views)
        operator = Elementwise(formula, tuple(operands))
    result = View.of(assembly.add(formula.type, operator, inputs, shape, output), whole, output)
    return result.map(lambda index: index.transpose(np.argsort(axes)))


def _plain_add(formula: Formula, like: Tensor) -> Add:
    """The form that accelerators know."""
    assert isinstance(formula, Real | Sum)
    image = image_shape(like.shape)
    if isinstance(formula, Real):
        return Add(DType.FLOAT32, image, formula.clamp)
    rescales = formula.input_rescales, formula.rescale
    return Add(
        DType.INT8, image, formula.clamp, *rescales, formula.input_zero_points, formula.zero_point
    )
