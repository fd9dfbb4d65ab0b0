"""Kernels for the vector unit. They are C, with each vector instruction written out."""

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.block_plan import as_column
from cotune_sw.kernels.extended import Plan, works_by_channel
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.operators import Add, Convolution, DType, Operator, Pool
from cotune_sw.standalone.layer_norm import LayerNorm
from cotune_sw.standalone.maps import FloatMap
from cotune_sw.standalone.matrix_product import MatrixProduct
from cotune_sw.vectors.convolution import ConvolutionPlan
from cotune_sw.vectors.elementwise import IntegerAddPlan, LayerNormPlan, MapPlan
from cotune_sw.vectors.products import MatrixPlan
from cotune_sw.vectors.window import WindowPlan


def vector_plan(operator: Operator, schedule: Vectored) -> Plan:
    match operator:
        case Convolution():
            plan = WindowPlan if works_by_channel(operator) else ConvolutionPlan
            return plan(as_column(operator), schedule)
        case Pool():
            return WindowPlan(operator, schedule)
        case Add(dtype=DType.INT8):
            return IntegerAddPlan(operator, schedule)
        case MatrixProduct():
            return MatrixPlan(operator, schedule)
        case LayerNorm():
            return LayerNormPlan(operator, schedule)
    if float_map := FloatMap.of(operator):
        return MapPlan(float_map, schedule)
    raise Unsupported(f"a {operator.type} layer has no vector kernel")
