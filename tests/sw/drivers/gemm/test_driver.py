"""The GEMM's C drivers on the whole system: cycle counts, and the model that predicts them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from cotune_hw.bus import MemoryPort, MemoryTiming
from cotune_hw.gemm.design import GemmDesign
from cotune_sw.drivers.commands import Fence
from cotune_sw.drivers.gemm.schedule import GemmSchedule, Layout
from tests import operators
from tests.hw.slot_bench import narrowed, random_step
from tests.sw.drivers.system import TIMING, compare_cocotb_with_harness, measure

SMALL = GemmDesign(4, 4, lanes=2, scratchpad=4, accumulator=32, output=2)
LARGE = GemmDesign(16, 16, lanes=8, scratchpad=64, accumulator=256, output=32, nibbles=True)


def test_the_model_predicts_seeded_layers():
    random = np.random.default_rng(0)
    errors = []
    for timing in [TIMING] * 16 + [MemoryTiming(40, 1)] * 4:
        measured, predicted = measure(SMALL, random_step(random, side=16, channels=24), timing)
        errors.append(abs(predicted / measured.chained.cycles - 1))
    assert np.median(errors) <= 0.05 and max(errors) <= 0.15, np.round(errors, 2)


@pytest.mark.slow
def test_constants_leave_half_of_a_wide_port_to_the_input():
    design = GemmDesign(
        8, 16, lanes=16, scratchpad=16, accumulator=128, output=8, port=MemoryPort(16)
    )
    step = operators.step(operators.addition((21, 11, 58)))
    measured, predicted = measure(design, step, MemoryTiming(bytes_per_cycle=None))
    assert predicted == pytest.approx(measured.chained.cycles, rel=0.04)


def test_fences_change_the_time_but_not_the_result():
    step = operators.step(operators.convolution((8, 8, 8), 4), add=True)
    tiled = GemmSchedule(Layout.TAPS, tile_rows=2, tile_columns=8, tile_channels=4)
    deferred, each_step, each_tile = (
        measure(SMALL, step, schedule=replace(tiled, fence=fence))[0].chained.cycles
        for fence in Fence
    )
    assert deferred < each_step < each_tile


def test_hundreds_of_tiles_run_from_a_short_loop():
    step = operators.step(operators.convolution((30, 45, 2), 6), add=True)
    measure(SMALL, step, schedule=GemmSchedule(Layout.RUNS, 1, 8, 4))


def test_thin_layers_fill_the_rows_across_taps_and_the_columns_across_pixels():
    measured, _ = measure(SMALL, operators.step(operators.convolution((16, 16, 1), 2)))
    # Two pixels' three taps span four inputs: one pass for each kernel row, on half the pixels.
    assert measured.chained.compute == 3 * 16 * 16 // 2


def test_the_next_steps_weights_load_while_this_one_drains():
    measured, _ = measure(SMALL, operators.step(operators.dense(32, 16, rows=4)))
    assert measured.chained.memory < measured.cold.memory
    assert measured.chained.core == 0 < measured.cold.core


@pytest.mark.slow
def test_cocotb_counts_the_same_cycles_as_the_harness():
    compare_cocotb_with_harness(
        SMALL, operators.step(operators.convolution((6, 5, 3), 6), add=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("side", "limit"), [(128, 10_900), (256, 72_800), (512, 540_000)])
def test_square_products_keep_a_large_array_busy(side, limit):
    measured, _ = measure(LARGE, operators.step(operators.dense(side, side, rows=side)))
    assert measured.cold.compute == side**3 // 256
    assert measured.cold.cycles <= limit


@pytest.mark.slow
def test_a_perceptron_with_narrow_weights_takes_at_most_60_percent_of_the_cycles():
    sizes = itertools.pairwise((490, 256, 256, 256, 12))
    layers = [operators.dense(*size, seed=seed) for seed, size in enumerate(sizes)]
    wide, narrow = (
        [measure(LARGE, operators.step(change(it))) for it in layers]
        for change in (lambda it: it, narrowed)
    )
    assert sum(it.cold.cycles for it, _ in narrow) <= 0.6 * sum(it.cold.cycles for it, _ in wide)
    assert sum(predicted for _, predicted in narrow) == pytest.approx(
        sum(it.chained.cycles for it, _ in narrow), rel=0.05
    )
