"""Stages in any order, on the epilogue that both families share."""

from dataclasses import replace

import pytest

from cotune_hw.gemm.design import GemmDesign
from cotune_sw.drivers.lowering import lower
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step
from cotune_sw.operators import DType, Operand
from tests import operators
from tests.sw.drivers.system import measure
from tests.sw.drivers.test_add_tables import subtraction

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


def subtracting(own_operand, other_shape=(6, 7, 9)):
    head = operators.layer(operators.convolution((6, 7, 5), 9))
    operands = [Operand(DType.INT8, other_shape)]
    operands.insert(own_operand, Operand(DType.INT8, head.output.shape))
    stage = operators.layer(replace(subtraction((0.9, 0.4, 1.1)), operands=tuple(operands)), "less")
    inputs = [*stage.inputs[:own_operand], head.output, *stage.inputs[own_operand + 1 :]]
    return Step((head, replace(stage, inputs=tuple(inputs))))


@pytest.mark.parametrize(("own_operand", "first"), [(0, 0), (1, 0), (0, 1)])
def test_a_subtraction_is_exact_either_way_round_and_alone(own_operand, first):
    measured, predicted = measure(DESIGN, Step(subtracting(own_operand).layers[first:]))
    assert measured.chained.cycles == pytest.approx(predicted, rel=0.25)


def test_a_subtraction_that_broadcasts_is_declined():
    with pytest.raises(Unsupported, match="no subtract stage"):
        lower(subtracting(0, (1, 1, 9)))


def test_a_second_add_is_declined():
    with pytest.raises(Unsupported, match="one other tensor"):
        lower(step_of("add table add"))
