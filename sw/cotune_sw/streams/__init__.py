"""float32 kernels for the stream extension. DMA feeds each job while the one before it runs."""

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.block_plan import as_column
from cotune_sw.kernels.extended import Plan
from cotune_sw.kernels.schedule import Streamed
from cotune_sw.operators import Convolution, DType, Operator, Pool
from cotune_sw.standalone.layer_norm import LayerNorm
from cotune_sw.standalone.maps import FloatMap
from cotune_sw.standalone.matrix_product import MatrixProduct
from cotune_sw.streams.elementwise import MapPlan
from cotune_sw.streams.layer_norm import LayerNormPlan
from cotune_sw.streams.matrix_product import MatrixPlan
from cotune_sw.streams.window import WindowPlan


def stream_plan(operator: Operator, schedule: Streamed) -> Plan:
    match operator:
        case Convolution(dtype=DType.FLOAT32):
            return WindowPlan(as_column(operator), schedule)
        case Pool(dtype=DType.FLOAT32):
            return WindowPlan(operator, schedule)
        case MatrixProduct():
            return MatrixPlan(operator, schedule)
        case LayerNorm():
            return LayerNormPlan(operator, schedule)
    if float_map := FloatMap.of(operator):
        return MapPlan(float_map, schedule)
    raise Unsupported(f"a {operator.dtype} {operator.type} layer has no stream kernel")
