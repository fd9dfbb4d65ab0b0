"""The strategies on a made-up core whose cycles are a formula, and then on the RTL."""

import math

import pytest

import cotune
from cotune.measuring import measure
from cotune.measuring.effort import Deadline
from cotune.software_tuning.bench import Bench
from cotune.software_tuning.cost_models import MODELS
from cotune.software_tuning.learning import TRIALS, LayerSearch, Settings, run_searches
from cotune.workers.executor import Executor
from cotune_sw.kernels import Tiled
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.software_tuning.benches import bench_of
from tests.operators import convolution

NETWORK = """
name: two
dtype: int8
input: {height: 6, width: 6, channels: 6}
layers:
  - {name: stem, type: conv, filters: 7, kernel: 1}
  - {name: flat, type: reshape, shape: [252]}
"""


class Quirky(Bench):
    """Only tiled schedules that stage no copy meet their rough count; the rest take five times."""

    def probe(self, schedule, most_cycles=math.inf):
        is_fast = isinstance(schedule, Tiled) and schedule.staging != "copy"
        cycles = self.rough_cycles(schedule) * (1 if is_fast else 5)
        return cycles if cycles <= most_cycles else None


@pytest.fixture(autouse=True)
def empty_store(monkeypatch, tmp_path):
    monkeypatch.setattr("cotune.store.tables.cache_dir", lambda: tmp_path)


def searched(shape, settings, experience=(), deadline=math.inf):
    search = LayerSearch(Quirky(**vars(bench_of(convolution(shape, 8, stride=2)))), settings)
    run_searches([search], experience, Executor(1), Deadline(deadline))
    return search


def over_optimum(search):
    return search.bench.probe(search.leaders()[0]) / min(map(search.bench.probe, search.space))


@pytest.mark.parametrize("strategy", MODELS)
def test_each_model_learns_what_the_rough_count_misses(strategy):
    search = searched((12, 12, 8), Settings(strategy))
    assert len(search.tried) == len(search.space) // 10
    assert search.bench.probe(search.space[0]) > 1.5 * search.bench.probe(search.leaders()[0])
    assert over_optimum(search) < 1.03


def test_what_the_store_holds_of_another_layer_guides_the_first_trial():
    assert over_optimum(searched((12, 12, 8), Settings(trials=1))) > 1.5
    searched((16, 10, 4), Settings("random", 60))
    assert over_optimum(searched((12, 12, 8), Settings(trials=1), TRIALS.values())) < 1.05


def test_exhaustive_tries_all_and_stops_the_hopeless():
    search = searched((8, 8, 4), Settings("exhaustive"))
    assert list(search.tried) == search.space
    assert over_optimum(search) == 1
    assert len(search.leaders()) < len(search.space) / 2


def test_random_follows_its_seed():
    first, again, other = (searched((8, 8, 4), Settings("random", 5, it)) for it in (1, 1, 2))
    assert list(first.tried) == list(again.tried) != list(other.tried)


def test_past_the_deadline_one_round_still_gives_a_schedule():
    search = searched((12, 12, 8), Settings(trials=40), deadline=0)
    assert len(search.tried) == 5
    assert search.leaders()


def test_a_trial_that_cannot_win_is_stopped_and_not_run_again(monkeypatch):
    bench = bench_of(convolution((8, 8, 4), 8))
    trial = bench._trial(bench.schedules()[0], bench.outline.output_shape)
    assert measure.measure_within(trial, 5000) is None
    with monkeypatch.context() as patch:
        patch.setattr(measure, "_measure", None)
        assert measure.measure_within(trial, 4000) is None
    cycles = measure.measure_within(trial, 10**6).cycles
    assert measure.measure_within(trial, cycles).cycles == cycles > 5000
    assert measure.measure_within(trial, cycles - 1) is None


def test_explore_takes_a_faster_schedule_that_tune_found(tmp_path, own_store):
    (network := tmp_path / "two.yaml").write_text(NETWORK)
    before = cotune.explore(network, designs="none", jobs=1).software.cycles
    result = invoke_json("tune", network, "--trials", 8, "--jobs", 1)
    (row,) = result["layers"]
    assert (result["strategy"], row["name"], row["trials"], row["kept"]) == (
        "forest",
        "stem",
        8,
        True,
    )
    after = cotune.explore(network, designs="none", jobs=1).software.cycles
    assert after == pytest.approx(row["cycles"], rel=0.01)
    assert after < before
    assert "8/" in invoke("tune", network, "--trials", 8, "--jobs", 1).output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["tune", "--strategy", "forrest"], "forest"),
        (["tune", "--seed", -1], "--seed"),
        (["explore", "--effort", "quik"], "quick"),
        (["explore", "--time-limit", 0], "--time-limit"),
        (["explore", "--time-limit", "nan"], "--time-limit"),
    ],
)
def test_a_bad_option_gets_status_2(tmp_path, options, cause):
    (network := tmp_path / "two.yaml").write_text(NETWORK)
    outcome = invoke(*options, network)
    assert (outcome.status, cause in outcome.errors) == (2, True)
