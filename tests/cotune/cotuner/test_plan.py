import pytest

from cotune.basis import Basis
from cotune.cotuner.plan import Planner, Price
from cotune.cotuner.workload import Workload, group_layers
from cotune.families.moving import OnMover
from cotune_sw.drivers.prefetch import Bus, Prefetch, Room
from tests import operators
from tests.cotune.cotuner.fakes import independent, network

SHAPE = (4, 4, 4)
LEFT = operators.layer(operators.convolution(SHAPE, 4), "left")
RIGHT = operators.layer(operators.convolution(SHAPE, 4, 1), "right", sources=LEFT.inputs)
ADD = operators.layer(operators.addition(SHAPE), "add", sources=[LEFT.output, RIGHT.output])
TABLE = operators.layer(operators.table_lookup(SHAPE), "table", sources=[ADD.output])
BLOCK = (LEFT, RIGHT, ADD, TABLE)


def name(step):
    return "+".join(layer.name for layer in step.layers)


def plan(hardware, own=None):
    """Software takes 100 cycles a layer. A chained hardware step takes 5 fewer than is given."""
    workload = Workload(network(*BLOCK))
    planner = Planner(workload, dict.fromkeys(BLOCK, Price(100, 100, Basis.EXTRAPOLATED)))
    prices = {
        step: Price(hardware[name(step)], hardware[name(step)] - 5, Basis.SIMULATED)
        for step in workload.steps()
        if name(step) in hardware
    }
    return planner.shared(prices, workload.type_of.get(own))


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [
        (
            {"left": 20, "right": 20, "left+add": 21, "left+add+table": 22, "right+add+table": 30},
            {"right": 20, "left+add+table": 17},
        ),
        ({"left": 20, "right": 20, "right+add": 25}, {"left": 20, "right+add": 20, "table": 100}),
        ({"right": 20, "add+table": 50}, {"left": 100, "right": 20, "add+table": 45}),
        (
            {"left": 20, "right": 150, "add": 10, "left+add": 90},
            {"left": 20, "right": 100, "add": 10, "table": 100},
        ),
    ],
    ids=["the host moves to the add", "less fusion", "a lone add", "only what is faster"],
)
def test_steps_are_chosen_ordered_and_priced_by_their_predecessor(hardware, expected):
    chosen = plan(hardware)
    assert [(name(it.step), it.cycles) for it in chosen.placements] == list(expected.items())
    assert chosen.cycles == sum(expected.values())
    assert chosen.basis == ("extrapolated" if 100 in expected.values() else "composed")


def test_a_step_behind_the_mover_has_had_no_weights_fetched():
    workload = Workload(network(*BLOCK))
    schedules = zip(workload.single.values(), [None, OnMover(), OnMover(), None], strict=True)
    prices = {step: Price(20, 15, Basis.SIMULATED, schedule) for step, schedule in schedules}
    planner = Planner(workload, dict.fromkeys(BLOCK, Price(100, 100, Basis.SIMULATED)))
    assert [it.cycles for it in planner.sequence(prices).placements] == [20, 15, 15, 20]


def cycles_of_the_second(prefetches):
    workload = Workload(network(LEFT, RIGHT))
    prices = {
        step: Price(it.idle_cycles, it.idle_cycles, Basis.PREDICTED, prefetch=it)
        for step, it in zip(workload.single.values(), prefetches, strict=True)
    }
    planner = Planner(workload, dict.fromkeys((LEFT, RIGHT), Price(9999, 9999, Basis.SIMULATED)))
    return planner.sequence(prices).placements[1].cycles


@pytest.mark.parametrize(("held_share", "cycles"), [(0, 100), (0.2, 100), (0.5, 400), (1, 900)])
def test_weights_are_fetched_ahead_only_into_room_that_the_step_before_leaves(held_share, cycles):
    prefetches = (
        Prefetch(5000, 5000, 1, 1, Bus(0), Room(held_share=held_share)),
        Prefetch(900, 100, 800, 1, Bus(800), Room(needed_share=0.8, fill_cycles=1000)),
    )
    assert cycles_of_the_second(prefetches) == cycles


@pytest.mark.parametrize(("spare", "cycles"), [(0, 400 + 100), (300, 100 + 100), (400, 100)])
def test_weights_that_seize_the_bus_delay_the_step_before_unless_it_was_spare(spare, cycles):
    prefetches = (
        Prefetch(5000, 5000, 1, 1, Bus(5000 - spare, contested_cycles=400)),
        Prefetch(150, 100, 800, 1, Bus(0)),
    )
    assert cycles_of_the_second(prefetches) == cycles


def test_a_designs_own_type_runs_on_it_even_if_slower():
    assert [name(it) for it in plan({"left": 150, "right": 150}, LEFT).hardware_steps] == ["left"]


def test_a_tensor_with_another_reader_or_that_is_an_output_is_not_fused_away():
    reader = operators.layer(operators.softmax(SHAPE), "reader", sources=[LEFT.output])
    workload = Workload(network(*BLOCK, reader, outputs=(ADD.output, TABLE.output)))
    assert [name(step) for step in workload.fused] == ["right+add"]
    twice = operators.layer(operators.addition(SHAPE), "twice", sources=[LEFT.output] * 2)
    assert not Workload(network(LEFT, twice)).fused


def test_layer_types_ignore_channels_but_not_kernel_stride_size_or_operator():
    layers = independent(
        a=operators.convolution((8, 6, 4), 4),
        b=operators.convolution((8, 6, 3), 9, padding="valid"),
        c=operators.convolution((6, 8, 4), 4),
        d=operators.convolution((8, 6, 4), 4, (3, 1), stride=(2, 1)),
        e=operators.depthwise((8, 6, 4), stride=2),
        f=operators.dense(10, 4),
    ).layers
    assert {it.name: len(it.layers) for it in group_layers(layers)} == {
        "conv 3x3 on 8x6": 2,
        "conv 3x3 on 6x8": 1,
        "conv 3x1/2x1 on 8x6": 1,
        "depthwise 3x3/2 on 8x6": 1,
        "dense": 1,
    }
