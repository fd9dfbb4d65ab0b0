"""An operator from outside the package, with its kernel, and a model format that uses it."""

import math
from dataclasses import dataclass

import numpy as np

from cotune.graph import FLOAT, Builder, Graph, Port, Value
from cotune_sw.c_text import kernel_source, loop
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.plan import UnrolledPlan, register
from cotune_sw.operators import DType, Operator, Shape
from cotune_sw.operators.base import sum_error


@dataclass(frozen=True, eq=False)
class RunningSum(Operator):
    """Along the channels."""

    input_shape: Shape
    type = "running_sum"
    dtype = DType.FLOAT32

    @property
    def rough_cycles(self):
        return 8 * math.prod(self.input_shape)

    def compute(self, inputs):
        return np.cumsum(inputs[0], axis=2, dtype=np.float64)

    def error(self, inputs, result):
        return sum_error(self.input_shape.channels) * np.cumsum(np.abs(inputs[0]), axis=2)


class RunningSumPlan(UnrolledPlan):
    def kernel(self):
        height, width, channels = self.operator.input_shape
        pixel = loop("c", channels, "*out++ = sum += *in++;")
        body = loop("pixel", height * width, "float sum = 0;", pixel)
        return Kernel(kernel_source("running sum", self.operator.dtype, [body]))


register(RunningSum, RunningSumPlan.specialiser())


def read(path, settings):
    """The file holds the image's three sizes."""
    shape, graph = Shape(*map(int, path.read_text().split())), Graph()
    source, builder = Value((1, *shape)), Builder(graph)
    sums = builder.compute(RunningSum(shape), builder.apply("abs", source))
    graph.inputs, graph.outputs = [Port("x", source, FLOAT)], [Port("y", sums, FLOAT)]
    return graph
