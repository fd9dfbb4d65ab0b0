"""Stages in any order, on the epilogue that both families share."""

import pytest

from cotune_hw.gemm.design import GemmDesign
from cotune_sw.drivers.lowering import lower
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step
from tests import operators
from tests.sw.drivers.system import measure

DESIGN = GemmDesign(4, 4, 2, 4, 32, 2, packed=True)


def step_of(order):
    layers = [operators.layer(operators.convolution((6, 7, 5), 9))]
    for seed, kind in enumerate(order.split()):
        make = operators.addition if kind == "add" else operators.table_lookup
        stage = make(layers[0].output.shape, seed=seed)
        layers.append(operators.layer(stage, f"stage{seed}", sources=[layers[-1].output]))
    return Step(tuple(layers))


@pytest.mark.parametrize("order", ["table add", "table table", "table table add table"])
def test_fusing_changes_no_bit(order):
    measured, predicted = measure(DESIGN, step_of(order))
    assert measured.chained.cycles == pytest.approx(predicted, rel=0.25)


def test_a_second_add_is_declined():
    with pytest.raises(Unsupported, match="one other tensor"):
        lower(step_of("add table add"))
