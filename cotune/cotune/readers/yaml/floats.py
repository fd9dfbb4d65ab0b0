"""The layers of a network YAML file that are computed in float32, whatever its type."""

import math
from dataclasses import replace

import numpy as np

from cotune.graph import FLOAT
from cotune.graph.names import Names
from cotune.graph.nodes import UNBOUNDED
from cotune.graph.views import View
from cotune.readers.yaml import schema
from cotune.readers.yaml.outline import Node, matrices
from cotune_sw.layers import Layer, Tensor
from cotune_sw.operators import (
    Clamp,
    DType,
    Elementwise,
    LayerNorm,
    MatrixProduct,
    Operand,
    Operator,
    image_shape,
)
from cotune_sw.operators.formulas import Formula
from cotune_sw.operators.formulas.conversion import Dequantize, Quantize
from cotune_sw.operators.formulas.real import Real


def float_layers(
    node: Node,
    sources: tuple[Tensor, ...],
    output: Tensor,
    bounds: Clamp,
    affine: tuple[np.ndarray, np.ndarray] | None,
    names: Names,
) -> list[Layer]:
    """A layer normalisation or a matrix product, with the conversions that it needs."""
    layers: list[Layer] = []

    def add(operator: Operator, inputs: list[Tensor], shape: tuple[int, ...]) -> Tensor:
        name = names.unique(f"{node.name}_{operator.type}")
        result = Tensor(name, shape, operator.output[0], count=node.count)
        is_main = isinstance(operator, LayerNorm | MatrixProduct)
        layers.append(Layer(node.name if is_main else name, operator, tuple(inputs), result))
        return result

    def apply(formula: Formula, source: Tensor) -> Tensor:
        return add(
            Elementwise(formula, (Operand(source.dtype, source.shape),)), [source], source.shape
        )

    is_int8 = output.dtype is DType.INT8
    floats = {
        it: apply(Dequantize(it.scale, it.zero_point), it) if is_int8 else it
        for it in dict.fromkeys(sources)
    }
    inputs = [floats[it] for it in sources]
    operator: Operator
    if isinstance(node.entry, schema.MatmulEntry):
        shapes = matrices(node.entry, *node.sources)
        if node.entry.transpose:
            view = View.of(inputs[1], image_shape(inputs[1].shape), FLOAT)
            turned = replace(view.map(lambda index: index.transpose(0, 2, 1)), type="transpose")
            inputs[1] = add(turned.copier(shapes[1]), inputs[1:], shapes[1])
        operator = MatrixProduct(*(Operand(DType.FLOAT32, tuple(it)) for it in shapes))
    else:
        assert isinstance(node.entry, schema.LayerNormEntry) and affine
        operator = LayerNorm(math.prod(node.shape[:-1]), *affine, node.entry.epsilon)
    result = add(operator, inputs, node.shape)
    if bounds != UNBOUNDED:
        result = apply(Real("clip", clamp=bounds), result)
    if is_int8:
        apply(Quantize(DType.INT8, output.scale, output.zero_point, ties_to_even=True), result)
    return [*layers[:-1], replace(layers[-1], output=output)]
