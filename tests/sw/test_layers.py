"""Views of buffers, and the identities and slices of steps."""

from dataclasses import replace

import numpy as np
import pytest

from cotune.measuring.simulation import Program
from cotune.network.reference import sample_inputs
from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_sw.firmware import Task, build_firmware
from cotune_sw.firmware.memory_plan import plan_memory
from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import Naive, generate
from cotune_sw.layers import Buffer, Layer, Step, Tensor, View
from cotune_sw.operators import Copy, DType, Elementwise, Move, Operand, Shape
from cotune_sw.operators.formulas.real import Real
from cotune_sw.reference import error_bound, evaluate, evaluate_step
from tests import operators

SHAPE, SIZE = (4, 4, 8), 128
SOURCE = Tensor("x", SHAPE, DType.INT8)
JOINED = Buffer("joined", 2 * SIZE)


def lookup(name, view, seed=0):
    operator = operators.table_lookup(SHAPE, seed=seed)
    step = Step((Layer(name, operator, (SOURCE,), Tensor(name, SHAPE, DType.INT8, view=view)),))
    return Task(step, generate(operator, Naive()))


def alias(name, inputs, origins, shape, view):
    """A copy of the inputs' values at `origins`, one input after another, that moves nothing."""
    starts = np.cumsum([0, *map(len, origins)])
    moves = (Move.of(n, starts[n] + np.arange(len(it)), it) for n, it in enumerate(origins))
    sizes = tuple(it.size_bytes for it in inputs)
    operator = Copy(name, DType.INT8, sizes, shape, tuple(moves), is_alias=True)
    return Task(
        Step((Layer(name, operator, inputs, Tensor(name, shape, DType.INT8, view=view)),)), None
    )


def test_producers_write_into_a_concatenation_and_a_slice_reads_from_it():
    halves = [lookup(f"half{n}", View(JOINED, n * SIZE), seed=n) for n in range(2)]
    parts = tuple(it.step.output for it in halves)
    whole = alias("whole", parts, [np.arange(SIZE)] * 2, (8, 4, 8), View(JOINED))
    channels = np.arange(2 * SIZE).reshape(8, 4, 8)[..., 2:5].ravel()
    part = alias("part", (whole.step.output,), [channels], (8, 4, 3), View(JOINED, 2, (32, 8, 1)))
    tasks = (*halves, whole, part)
    run = Program(tasks, (SOURCE,), (part.step.output,), SocConfig(), MemoryTiming()).run()
    values = sample_inputs([SOURCE])["x"]
    expected = np.concatenate([evaluate(it.step.head.operator, values) for it in halves])
    assert np.array_equal(run.outputs["part"][0], expected[..., 2:5])
    assert [it.cycles > 100 for it in run.steps] == [True, True, False, False]


@pytest.mark.parametrize(
    ("view", "cause"),
    [(View(JOINED, 0, (64, 16, 1)), "dense"), (View(replace(JOINED, memory="bands")), "bands")],
)
def test_a_kernel_is_never_given_a_view_that_it_cannot_follow(view, cause):
    task = lookup("y", view)
    with pytest.raises(Unsupported, match=cause):
        build_firmware([task], [SOURCE], [task.step.output], "rv32im")


@pytest.mark.parametrize("lasting", [False, True])
def test_only_a_lasting_buffer_keeps_its_place(lasting):
    first = lookup("first", View(Buffer("state", SIZE, lasting=lasting)))
    steps = [it.step for it in (first, *(lookup(f"later{n}", None) for n in range(3)))]
    offsets = list(plan_memory(steps, [SOURCE], []).offsets.values())
    assert (offsets.count(offsets[1]) == 1) == lasting


def test_each_memory_is_planned_alone():
    steps = [lookup("near", View(Buffer("near", SIZE, "bands"))).step, lookup("far", None).step]
    assert plan_memory(steps, [SOURCE], [], "bands").offsets == {"near": 0}
    assert set(plan_memory(steps, [SOURCE], []).offsets) == {"x", "far"}


def fused(seed, shape=(9, 5, 4), **options):
    head = operators.convolution(shape, 6, seed=seed, activation="relu")
    return operators.step(head, add=True, lookup=True, seed=seed, **options)


def test_an_identity_ignores_weights_scales_and_tables():
    assert fused(1).identity == fused(2).identity
    others = [fused(1, (9, 5, 3)), fused(1, swap_add=True), Step(fused(1).layers[:2])]
    assert fused(1).identity not in [it.identity for it in others]


def test_a_cropped_step_computes_the_top_of_the_whole():
    whole = fused(3)
    part, (image, residual) = whole.cropped(Shape(4, 5, 2)), operators.inputs(whole)
    result = evaluate_step(part, image[:4], residual[:4, :, :2])
    assert np.array_equal(result[:3], evaluate_step(whole, image, residual)[:3, :, :2])


def test_a_stage_scales_the_error_of_its_head():
    head = operators.layer(operators.dense(30, 4, dtype="float32"))
    factor = Operand(DType.FLOAT32, (1, 1, 1), np.float32([1000]))
    product = Elementwise(Real("multiply"), (Operand(DType.FLOAT32, (1, 1, 4)), factor))
    step = Step((head, operators.layer(product, "product", sources=[head.output])))
    values = operators.inputs(step)
    ratio = error_bound(step, *values) / error_bound(Step((head,)), *values)
    assert ((ratio > 999) & (ratio < 1200)).all()
