"""Lowers layer normalisation and matrix products, which are computed in float32."""

import math
from collections.abc import Sequence

from cotune.graph.assembly import Assembly, without_batch
from cotune.graph.nodes import FLOAT, Standardize
from cotune.graph.views import View
from cotune_sw.operators import LayerNorm, MatrixProduct, Operand


def lower_layer_norm(assembly: Assembly, operation: Standardize, view: View) -> View:
    source = assembly.store(assembly.convert(view, FLOAT))
    gain, offset = (it.astype(FLOAT.dtype.value) for it in (operation.gain, operation.offset))
    operator = LayerNorm(math.prod(view.shape[:-1]), gain, offset, operation.epsilon)
    tensor = assembly.add(operator.type, operator, [source], without_batch(view.shape), FLOAT)
    return View.of(tensor, view.shape, FLOAT)


def lower_product(assembly: Assembly, views: Sequence[View]) -> View:
    views = [assembly.convert(view, FLOAT) for view in views]
    operator = MatrixProduct(*(Operand(FLOAT.dtype, it.shape, it.constants()) for it in views))
    sources = [assembly.store(view) for view in views if view.tensors]
    tensor = assembly.add(operator.type, operator, sources, without_batch(operator.shape), FLOAT)
    return View.of(tensor, operator.shape, FLOAT)
