"""An epilogue stage from outside the package, and a format that puts it in a residual block."""

import math
from dataclasses import dataclass

import numpy as np

from cotune.graph import Builder, Encoding, Filters, Graph, Port, Value
from cotune.graph.nodes import Convolve
from cotune_sw.c_text import kernel_source, loop
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import UnrolledPlan, register
from cotune_sw.operators import DType, Pointwise, Shape, Window

ENCODING = Encoding(DType.INT8)


@dataclass(frozen=True, eq=False)
class GrayCode(Pointwise):
    input_shape: Shape
    type = "gray_code"
    dtype = DType.INT8
    is_stage = True

    def compute(self, inputs):
        return inputs[0] ^ inputs[0] >> 1


class GrayCodePlan(UnrolledPlan):
    def kernel(self):
        body = loop("i", math.prod(self.operator.input_shape), "out[i] = in[i] ^ in[i] >> 1;")
        return Kernel(kernel_source("Gray code", self.operator.dtype, [body]))


register(GrayCode, GrayCodePlan.specialiser())


def read(path, settings):
    """`gray(-x) + x`. The file holds the image's three sizes."""
    shape, graph = Shape(*map(int, path.read_text().split())), Graph()
    source, builder = Value((1, *shape), ENCODING), Builder(graph)
    negation = -np.eye(shape.channels, dtype=np.int8)[:, None, None]
    filters = Filters(negation, np.zeros(shape.channels), np.ones(shape.channels))
    negated = builder.convert(
        builder.convolve(source, Convolve("conv", filters, Window(), 1)), ENCODING
    )
    coded = builder.compute(GrayCode(shape), negated, encoding=ENCODING)
    total = builder.convert(builder.apply("add", coded, source), ENCODING)
    graph.inputs, graph.outputs = [Port("x", source, ENCODING)], [Port("y", total, ENCODING)]
    return graph
