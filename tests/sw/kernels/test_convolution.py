import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels import (
    Block,
    Naive,
    Passes,
    Tiled,
    Winograd,
    generate,
    rescaling_of,
    schedules,
)
from cotune_sw.kernels.scalar.convolution_space import gemm_ladder
from cotune_sw.operators import Rescale
from tests.operators import convolution, dense, depthwise
from tests.sw.kernels.rtl import run

DTYPES = ("int8", "float32")


def seeds(quick, slow):
    marked = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, quick + slow))
    return [*range(quick), *marked]


def random_convolution(draw, dtype):
    groups = draw.choice([1, 1, 1, 2, 5])
    return convolution(
        (draw.randint(5, 11), draw.randint(5, 11), groups * draw.choice([1, 1, 2, 3, 4])),
        groups * draw.choice([1, 2, 3, 6]),
        (draw.randint(1, 3), draw.randint(1, 3)),
        stride=(draw.randint(1, 2), draw.randint(1, 3)),
        dilation=(draw.randint(1, 2), draw.randint(1, 2)),
        padding=draw.choice(["same", "valid", tuple(draw.randint(0, 4) for _ in range(4))]),
        groups=groups,
        activation=draw.choice([None, "relu", "relu6"]),
        dtype=dtype,
        seed=draw.randrange(1000),
    )


def random_schedule(draw, operator, staging):
    """Any legal one, not only those that the space would offer."""
    while True:
        with contextlib.suppress(Unsupported):
            block = Block(
                *(draw.randint(1, 3) for _ in range(4)),
                taps=draw.choice(["one", "row", "window"]),
                hold=draw.choice(["inputs", "weights"]),
                paired=draw.random() < 0.7,
            )
            schedule = Tiled(
                block,
                block.rows * draw.randint(1, 3),
                block.columns * draw.randint(1, 3),
                staging,
                draw.choice(["filters", "pixels"]),
                draw.choice(["general", "short", "folded"]),
            )
            generate(operator, schedule)
            return schedule


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", seeds(6, 8))
def test_random_shapes_and_schedules_match_the_reference(seed, dtype):
    draw = random.Random(f"{seed} {dtype}")
    operator = random_convolution(draw, dtype)
    chosen = [random_schedule(draw, operator, it) for it in ("in_place", "copy", "im2col")]
    run(operator, [Naive(), draw.choice(schedules(operator)), *chosen])


@pytest.mark.parametrize(
    "operator",
    [
        pytest.param(convolution((1, 1, 1), 1), id="one element"),
        pytest.param(convolution((2, 3, 4), 5, 7, padding=5), id="window beyond the image"),
        pytest.param(convolution((9, 9, 3), 2, 1, stride=4), id="stride beyond the window"),
        pytest.param(convolution((3, 4, 701), 3, 2, padding="valid"), id="far-apart inputs"),
        pytest.param(depthwise((5, 7, 3), (3, 2), multiplier=3), id="depth multiplier"),
        pytest.param(dense(61, 17, rows=3), id="dense"),
    ],
)
def test_awkward_shapes_in_several_instances(operator):
    run(operator, [Naive(), schedules(operator)[0]], count=2)


@pytest.mark.parametrize("seed", seeds(3, 4))
def test_winograd_matches_the_reference(seed):
    draw = random.Random(seed)
    shape = (draw.randint(10, 14), draw.randint(10, 14), draw.choice([1, 3, 4, 6]))
    padding = tuple(draw.randint(0, 3) for _ in range(4))
    activation = draw.choice([None, "relu"])
    operator = convolution(shape, draw.randint(3, 7), padding=padding, activation=activation)
    run(
        operator,
        [
            Winograd(size, draw.randint(1, 2), draw.randint(1, 2), draw.randint(1, 3), unroll, form)
            for size, unroll, form in ((2, shape[2], "general"), (4, 1, "folded"))
        ],
    )


@pytest.mark.parametrize("activation", [None, "relu6"])
def test_float_winograd_matches_the_reference_also_where_it_is_not_finite(activation):
    operator = convolution((7, 9, 6), 5, activation=activation, dtype="float32")
    # One tap alone is where the other taps' inputs must cancel.
    operator.weights[0], operator.weights[0, 1, 1, 0], operator.bias[0] = 0, 1, 0
    image = np.random.default_rng(0).standard_normal((7, 9, 6), np.float32)
    image[1::2, 4:, 0] *= 1e-6
    image[0, 8, 1], image[3, 0, 2], image[6, 6, 3] = np.nan, np.inf, -np.inf
    run(operator, [Winograd(2, 2, 1, 4, 3), Winograd(2, 1, 3, 2, 6)], image)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", seeds(2, 4))
def test_tiles_in_several_passes_match_the_reference(seed, dtype):
    draw = random.Random(seed)
    depth = draw.choice([2, 4, 6])
    shape = (draw.randint(6, 9), draw.randint(6, 9), 3 * depth)
    kernel, stride = (draw.randint(2, 3), draw.randint(1, 3)), draw.randint(1, 2)
    operator = convolution(shape, 7, kernel, stride=stride, activation="relu", dtype=dtype)
    blocks = {"copy": Block(2, 1, 2, 2, paired=dtype == "int8"), "im2col": Block(1, 2, 3)}
    passes = Passes(6, depth)
    run(operator, [Tiled(block, 4, 2, it, passes=passes) for it, block in blocks.items()])


def test_each_rung_of_the_gemm_ladder_is_correct_and_register_blocks_win():
    operator = convolution((4, 4, 32), 12, dtype="float32")
    naive, tiled, blocked = (
        it.cycles for it in run(operator, gemm_ladder(operator).values()).steps
    )
    assert 2 * blocked < min(naive, tiled)


@pytest.mark.parametrize("value", [-128, 127])
def test_the_largest_sums_are_exact(value):
    """227 channels are the most for which F(4×4) is allowed."""
    operator = convolution((6, 6, 227), 4, padding="valid")
    weights = np.broadcast_to(np.int8([-128, 127, 127, -128])[:, None, None, None], (4, 3, 3, 227))
    # The bias cancels the sums, so that an error of one changes the output.
    bias = (-value * weights.sum(axis=(1, 2, 3)) + [3, -5, 7, 9]).astype(np.int32)
    unit = Rescale(np.full(4, 2**30, np.int32), np.full(4, 1, np.int32))
    operator = replace(operator, weights=weights, bias=bias, rescale=unit, input_zero_point=0)
    paired = Tiled(Block(2, 2, 4, unroll=2, taps="row", paired=True), 4, 4)
    image = np.full((6, 6, 227), value, np.int8)
    run(operator, [Winograd(4, 1, 1, 4, 1), Winograd(2, 2, 2, 2, 1)], image)

    operator = replace(
        operator,
        input_shape=operator.input_shape._replace(channels=8),
        weights=weights[..., :8],
        bias=(-value * weights[..., :8].sum(axis=(1, 2, 3)) + 3).astype(np.int32),
    )
    run(operator, [paired], image[..., :8])


def test_winograd_holds_its_largest_transformed_values():
    signs = np.int8([127, -128])[np.indices((6, 6)).sum(axis=0) // 2 % 2]
    operator = convolution((6, 6, 2), 2, padding="valid")
    operator = replace(operator, weights=np.full((2, 3, 3, 2), -128, np.int8))
    operator = replace(operator, bias=np.zeros(2, np.int32), input_zero_point=0)
    run(operator, [Winograd(4, 1, 1, 2, 2)], np.stack([signs, signs.T], axis=-1))


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize(
    ("shifts", "form"),
    [((-1, -2, -3, -21), "folded"), ((-1, -22, -25, -29), "short"), ((2, 0, -30, -31), "general")],
)
def test_every_rescaling_rounds_ties_as_the_reference_does(shifts, form, activation):
    """Sums sweep across a tie of each shift, positive and negative."""
    shift = np.repeat(np.int32(shifts), 4)
    multiplier = np.tile(np.int32([2**30, 2**30, 2**31 - 1, 1_234_567_891]), 4)
    ties = np.minimum(2 ** np.maximum(-shift.astype(np.int64), 0), 2**29 - 2**16)
    operator = replace(
        dense(1, 16, rows=256, activation=activation),
        weights=np.ones((16, 1, 1, 1), np.int8),
        bias=(ties * np.tile([1, -1], 8)).astype(np.int32),
        rescale=Rescale(multiplier, shift),
        input_zero_point=0,
    )
    assert rescaling_of(operator) == form
    schedule = Tiled(Block(filters=2), 8, 1, rescaling=form)
    run(operator, [schedule], np.arange(-128, 128).astype(np.int8))


@pytest.mark.parametrize("activation", [None, "relu6"])
def test_nan_and_infinity_reach_only_the_outputs_that_read_them(activation):
    operator = convolution(
        (9, 11, 2), 4, stride=(1, 2), groups=2, activation=activation, dtype="float32"
    )
    image = np.random.default_rng(0).standard_normal((9, 11, 2), np.float32)
    image[0, 10, 0], image[4, 0, 1], image[8, 6, 0] = np.nan, np.inf, -np.inf
    block = Block(2, 4, 1, taps="window")
    tiled = [Tiled(block, 2, 4, staging) for staging in ("in_place", "copy", "im2col")]
    for output in run(operator, [Naive(), *tiled], image).outputs.values():
        assert np.isnan(output).sum() == 4


def test_float32_also_runs_without_an_fpu():
    operator = convolution((4, 4, 2), 2, dtype="float32", activation="relu")
    run(operator, schedules(operator)[:1], isa="rv32im")
