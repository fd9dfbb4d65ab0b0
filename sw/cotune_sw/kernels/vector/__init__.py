"""Kernels for the vector unit. They are C, with each vector instruction written out."""

from cotune_sw.kernels.plan import Plan, Specialiser, register
from cotune_sw.kernels.scalar.block_plan import as_column
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector.convolution import ConvolutionPlan
from cotune_sw.kernels.vector.elementwise import IntegerAddPlan, LayerNormPlan, MapPlan
from cotune_sw.kernels.vector.products import MatrixPlan
from cotune_sw.kernels.vector.space import convolutions, matrices, pools, strips, vector_space
from cotune_sw.kernels.vector.window import WindowPlan
from cotune_sw.operators import Add, Convolution, Elementwise, LayerNorm, MatrixProduct, Pool


def _convolution_plan(operator: Convolution, schedule: Vectored) -> Plan:
    plan = WindowPlan if operator.works_by_channel else ConvolutionPlan
    return plan(as_column(operator), schedule)


def _add_plan(operator: Add, schedule: Vectored) -> Plan:
    return (IntegerAddPlan if operator.rescale else MapPlan)(operator, schedule)


for _operator, _plan, _space in (
    (Convolution, _convolution_plan, convolutions),
    (Pool, WindowPlan, pools),
    (Add, _add_plan, strips),
    (Elementwise, MapPlan, strips),
    (MatrixProduct, MatrixPlan, matrices),
    (LayerNorm, LayerNormPlan, strips),
):
    register(_operator, Specialiser({Vectored: _plan}, vector_space(_space)), Vectored.extension)  # type: ignore[misc]
