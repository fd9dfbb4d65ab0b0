"""Slices of long accelerator steps, against whole runs of the same steps."""

import tracemalloc
from dataclasses import replace

import pytest

from cotune.basis import Basis
from cotune.cotuner.choices import read_designs, read_target
from cotune.cotuner.search import Job, Search
from cotune.cotuner.workload import Workload
from cotune.measuring.effort import Effort
from cotune.measuring.measure import measure_steps
from cotune.progress import silent
from cotune.readers import read_network
from cotune.workers.executor import Executor
from cotune_hw.bus import MemoryTiming
from cotune_sw.operators import DType
from tests import operators
from tests.conftest import ROOT
from tests.cotune.cotuner.timings import STENCIL, price_of, timing_of
from tests.cotune.small_system import DESIGN

NETWORK = """
name: long
dtype: int8
input: {height: 128, width: 16, channels: 16}
layers:
  - {name: a, type: conv, filters: 16, kernel: 1}
  - {name: b, type: conv, filters: 16, kernel: 3}
  - {type: add, from: [a, b]}
  - {type: avgpool, kernel: global}
  - {type: softmax}
"""


@pytest.mark.parametrize(
    ("design", "operator"),
    [
        (DESIGN, operators.convolution((24, 24, 16), 128)),
        (DESIGN, operators.dense(2048, 1200)),
        pytest.param(DESIGN, operators.convolution((60, 30, 48), 160, 1), marks=pytest.mark.slow),
        pytest.param(DESIGN, operators.depthwise((190, 56, 32)), marks=pytest.mark.slow),
        pytest.param(STENCIL, operators.convolution((60, 28, 32), 128), marks=pytest.mark.slow),
    ],
)
def test_slices_are_within_their_error_bar_and_3_percent(design, operator):
    step = operators.step(operator)
    sliced, whole = (price_of(timing_of(design, step, most)) for most in (0, 10**9))
    assert (sliced.basis, whole.basis) == (Basis.EXTRAPOLATED, Basis.SIMULATED)
    assert abs(sliced.cycles - whole.cycles) <= sliced.error_cycles <= 0.03 * whole.cycles
    assert sliced.counts.compute == pytest.approx(whole.counts.compute, rel=0.03)


@pytest.mark.slow
def test_slices_too_small_for_the_steady_state_give_way_to_larger_ones():
    step = operators.step(operators.convolution((85, 12, 168), 103))
    sliced = timing_of(STENCIL, step, 0)
    trials = list(sliced.trials.values())
    first = sliced.price(dict(zip(trials, measure_steps(trials, Executor(1)), strict=True)))
    whole = price_of(timing_of(STENCIL, step, 10**9)).cycles
    assert abs(price_of(sliced).cycles / whole - 1) < 0.03 < abs(first.cycles / whole - 1)


def test_a_long_run_on_a_slower_memory_is_summed_from_slices(tmp_path, monkeypatch):
    (path := tmp_path / "long.yaml").write_text(NETWORK)
    workload = Workload(read_network(path))
    target = read_target(workload.network, "pynq-z2", None, None)
    effort = Effort(tries_software=False, whole_step_cycles=0, whole_run_cycles=10**6)
    search = Search(
        Job(workload, target, read_designs([DESIGN]), True, False, Executor(1), silent, effort)
    )
    winner, slower = search.ranking.rows()[0], replace(MemoryTiming(), bursts_in_flight=1)
    assert winner.plan.cycles == pytest.approx(winner.run.cycles, rel=0.03)
    whole = search.bench_of(winner).cycles_on(winner, slower)
    monkeypatch.setattr("cotune.cotuner.bench._LONG_RUN_CYCLES", 0)
    summed = search.bench_of(winner).cycles_on(winner, slower)
    assert whole[1] is Basis.SIMULATED is not summed[1]
    assert summed[0] == pytest.approx(whole[0], rel=0.03)


def test_the_weights_of_a_huge_network_are_never_all_in_memory():
    tracemalloc.start()
    network = read_network(ROOT / "examples" / "vgg16.yaml", DType.FLOAT32)
    layer = next(it for it in network.layers if it.name == "fc6")
    timing = timing_of("gemm:4x4", Workload(network).single[layer], 10**6)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not timing.slicing.is_whole
    assert peak_bytes < layer.operator.weights.nbytes / 10
