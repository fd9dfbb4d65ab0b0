import itertools
from dataclasses import replace

import pytest

from cotune.cli.terminal.reports import print_report
from cotune.cotuner.explain import name_beside
from cotune.cotuner.exploring import explore_on_rtl
from cotune.cotuner.ranking import Ranking
from cotune.cotuner.screening import screen
from cotune.cotuner.search import plan_one_design, plan_software
from cotune.cotuner.sizing import Sizing
from cotune.errors import InputError
from cotune.measuring.effort import read_effort
from cotune.progress import silent
from cotune_bitstreams.board import Resources
from cotune_bitstreams.synthesis import Synthesis
from tests import operators
from tests.cotune.cotuner.fakes import (
    ARRAY,
    LAYERS,
    NETWORK,
    SOFTWARE_CYCLES,
    WINDOW,
    Family,
    independent,
    job,
)


def designs(result):
    return [row.design for row in result.ranking]


def test_the_winner_has_every_figure_of_its_plan():
    result = explore_on_rtl(job(NETWORK))
    winner = result.winner
    composed = 2 * 100 + (2_359_296 + 589_824) // 128 + 4 * (147_456 + 10)
    assert (winner.design, winner.layers) == ("array:128", ("big", "small"))
    # The prediction allows for a cold start, which the fake measurements lack.
    assert (winner.composed_cycles, winner.predicted_cycles) == (composed, composed + 192)
    assert winner.cycles == result.verified.cycles == composed + 4
    assert winner.cycles == sum(layer.cycles for layer in result.layers)
    assert winner.cycles_alone == SOFTWARE_CYCLES - 4 * 2_359_296 + 100 + 2_359_296 // 128
    assert winner.sized_for == result.slot_winner == "conv 3x3 on 32x32"
    assert winner.speedup == SOFTWARE_CYCLES / winner.cycles
    assert (winner.resources.dsp, winner.time_ms) == (132, winner.cycles / 100_000)
    assert result.software.naive_cycles == 3 * SOFTWARE_CYCLES
    assert [(it.layers[0], it.design.partition(":")[0]) for it in result.layer_types] == [
        ("big", "array"),
        ("small", "array"),
        ("depthwise", "window"),
        ("softmax", "none"),
    ]
    assert sum(it.software_share for it in result.layer_types) == pytest.approx(1)


def test_few_designs_are_built_and_no_prediction_passes_a_measurement():
    work = job(NETWORK)
    result = explore_on_rtl(work)
    # These families are plug-ins, whose best is always measured. The runner-up passes one of them.
    assert sorted(work.log.measured) == ["array:128", "array:64", "window:4"]
    assert (result.designs_screened, result.designs_simulated) == (14, 3)
    assert [row.basis for row in result.ranking] == ["simulated"] * 2 + ["composed"] * 2

    alone = explore_on_rtl(job(NETWORK, [ARRAY]))
    assert designs(alone) == [*(f"array:{units}" for units in (128, 64, 32, 16, 8)), "none"]
    assert [row.basis for row in alone.ranking] == ["simulated", *["predicted"] * 4, "composed"]
    assert all(row.pareto for row in alone.ranking)
    assert "is predicted to take" in alone.runner_up


def test_a_design_within_the_models_error_of_the_leader_is_measured_and_may_win():
    twin = Family("twin", ("conv",), sizes=(120,))
    work = job(independent(big=LAYERS["big"]), [ARRAY, twin], slowdown={"twin:120": 0.9})
    assert designs(explore_on_rtl(work))[:2] == ["twin:120", "array:128"]


@pytest.mark.parametrize(("level", "run_whole"), [("quick", 1), ("thorough", 5)])
def test_effort_sets_how_many_leaders_are_run_whole(level, run_whole):
    result = explore_on_rtl(replace(job(NETWORK, [ARRAY]), effort=read_effort(level, None)))
    assert [row.basis for row in result.ranking].count("simulated") == run_whole


def test_past_the_time_limit_the_leaders_are_still_measured_but_not_run_whole():
    result = explore_on_rtl(replace(job(NETWORK, [ARRAY]), effort=read_effort("thorough", 1e-9)))
    assert [row.basis for row in result.ranking[:4]] == ["composed"] + ["predicted"] * 3
    assert (result.winner.design, result.verified) == ("array:128", None)
    assert "time limit" in result.notes[0]


def test_a_design_that_measures_badly_gives_way_to_one_that_is_then_measured():
    result = explore_on_rtl(job(NETWORK, [ARRAY], slowdown={"array:128": 50, "array:64": 20}))
    assert designs(result)[:3] == ["array:32", "array:16", "array:64"]
    assert {row.basis for row in result.ranking[:2]} == {"simulated"}
    assert [row.design for row in result.ranking if not row.pareto] == ["array:64", "array:128"]
    assert all(a.cycles <= b.cycles for a, b in itertools.pairwise(result.ranking))


def test_of_designs_within_one_percent_the_smaller_is_chosen():
    result = explore_on_rtl(job(independent(big=LAYERS["big"]), [replace(ARRAY, useful=32)]))
    assert result.winner.design == "array:32"


@pytest.mark.parametrize(
    ("goal_ms", "whole_slowdown", "recommended"),
    [(None, 1, "array:128"), (None, 1.045, "array:122"), (0.194, 1.045, "array:128")],
)
def test_whole_runs_decide_whether_a_larger_design_gains_a_percent(
    goal_ms, whole_slowdown, recommended
):
    # The designs are 5% apart as sums of steps, and 0.4% apart if the larger one's run is slow.
    pair = replace(ARRAY, sizes=(122, 128))
    work = job(independent(big=LAYERS["big"]), [pair])
    work.log.whole_slowdown["array:128"] = whole_slowdown
    bench, software = plan_software(work)
    screenings = screen(work.workload, work.target, work.requests, True, silent)
    pool = [software, *Sizing(software.planner, screenings, bench.measure).candidates()]
    ranking = Ranking(software.planner, pool, goal_ms=goal_ms)
    ranking.settle(bench, also=pool[1:])
    assert ranking.recommended().accelerator.name == recommended


@pytest.mark.parametrize(
    ("design", "name"),
    [
        ("gemm:4x4,lanes=1", "gemm:4x4"),
        ("stencil:3,lanes=8,buffer=8", "stencil:3"),
        ("stencil:3,lanes=4,buffer=8,pump=1", "stencil:3 (lanes=4, pump=1)"),
        ("stencil:3,lanes=8", "stencil:3 (without buffer=8)"),
    ],
)
def test_the_runner_up_is_named_by_what_sets_it_apart(design, name):
    assert name_beside(design, "stencil:3,lanes=8,buffer=8") == name


def test_without_sharing_each_type_has_one_row_with_only_its_own_layers():
    result = explore_on_rtl(job(NETWORK, share=False))
    assert [row.layers for row in result.ranking] == [("big",), ("small",), ("depthwise",), ()]
    assert all(row.cycles == row.cycles_alone for row in result.ranking)
    assert [it.cycles for it in result.layer_types] == [row.cycles for row in result.ranking]
    assert "loses most on conv 3x3 on 32x32: 9,437,185 cycles in software" in result.runner_up


def test_a_design_sized_for_one_type_can_change_which_type_wins_the_slot():
    class Mixed(Family):
        """Design 99 is quick only on depthwise layers, and design 98 only on the others."""

        def estimates(self, design, step, memory):
            is_depthwise = step.head.operator.type == "depthwise"
            speed = (100 if design.units == 99 else 1) if is_depthwise else design.units % 99 + 0.1
            return super().estimates(replace(design, units=speed), step, memory)

    family = Mixed("mixed", ("conv", "depthwise"), sizes=(98, 99))
    network = independent(depthwise=operators.depthwise((64, 64, 18)), small=LAYERS["small"])
    result = explore_on_rtl(job(network, [family]))
    assert result.winner.design == "mixed:98"
    assert (result.slot_winner, result.layer_types[0].design) == (
        "depthwise 3x3 on 64x64",
        "mixed:99",
    )
    assert result.layer_types[0].basis != "predicted"


def test_named_designs_are_ranked_exactly_and_all_measured():
    named = ["array:15", "array:16", "array:4", "array:5", "window:8"]
    result = explore_on_rtl(job(NETWORK, named=named))
    assert sorted(designs(result)) == sorted([*named, "none"])
    assert "predicted" not in {row.basis for row in result.ranking}


def test_named_designs_with_short_runs_are_all_run_whole():
    named = ["array:128", "array:64", "array:32", "array:16", "array:8"]
    result = explore_on_rtl(job(independent(big=LAYERS["big"]), named=named))
    assert [row.basis for row in result.ranking if row.design in named] == ["simulated"] * 5


@pytest.mark.parametrize(
    ("design", "cause"), [("array:999", "1,003 dsp against a budget of 176"), ("array:x", "'x'")]
)
def test_a_bad_named_design_is_refused_before_any_tuning(design, cause):
    work = job(NETWORK, named=[design])
    with pytest.raises(InputError, match=f"'{design}'.*{cause}"):
        explore_on_rtl(work)
    assert not work.log.tuned


@pytest.mark.parametrize(
    ("dsp", "reason"),
    [(7, "smallest (array:4) needs 8 dsp against a budget of 7"), (3, "alone exceed the budget")],
)
def test_a_budget_that_fits_nothing_ranks_software_first_and_says_why(dsp, reason):
    result = explore_on_rtl(job(NETWORK, dsp=dsp))
    assert designs(result) == [result.verified.design] == ["none"]
    assert (result.slot_winner, result.winner.speedup) == (None, 1)
    assert reason in result.notes[0]


def test_millions_of_instances_are_extrapolated_and_not_deployable():
    result = explore_on_rtl(job(independent(count=10**6, **LAYERS)))
    assert result.software.cycles == 10**6 * SOFTWARE_CYCLES
    assert (result.verified, result.winner.basis) == (None, "extrapolated")
    assert not any(row.deployable for row in result.ranking)
    assert "cannot be deployed" in result.notes[-1]


def test_one_design_tunes_only_the_layers_that_it_does_not_plainly_win():
    work = job(NETWORK, named=["array:16"])
    _, candidate = plan_one_design(work)
    assert (work.log.tuned, work.log.measured[:1]) == (["depthwise", "softmax"], ["array:16"])
    assert candidate.cycles == explore_on_rtl(work).winner.composed_cycles


def test_free_swaps_use_each_family_and_dear_ones_leave_the_winner():
    free, dear = (explore_on_rtl(job(NETWORK, [ARRAY, WINDOW]), swap_ms) for swap_ms in (0, 1e6))
    assert [phase.design for phase in free.reconfiguration.phases] == ["array:128", "window:128"]
    assert free.reconfiguration.basis == "composed"
    assert (dear.reconfiguration.swaps, dear.reconfiguration.time_ms) == (0, dear.winner.time_ms)


def test_synthesis_steps_down_the_ranking_until_a_design_fits(monkeypatch):
    def synthesize(config, fpga_family):
        return Synthesis(Resources(lut=1000 * config.slot.units), {}, 6000, "")

    monkeypatch.setattr("cotune.cotuner.fit.synthesize", synthesize)
    monkeypatch.setattr("cotune.cotuner.target.as_verilog", lambda design: design)
    result = explore_on_rtl(job(NETWORK, [ARRAY]), synthesize=True)
    assert designs(result) == ["array:32", "array:16", "array:8", "none"]
    assert (result.winner.resources.lut, result.verified.design) == (32_000, "array:32")
    assert [row.resources_basis for row in result.ranking[:2]] == ["synthesized", "predicted"]
    assert result.winner.basis == "simulated"
    assert "array:128" in result.notes[0]
    assert "64,000 lut against a budget of 37,240" in result.notes[1]
    assert "6,000 ps" in result.notes[2]


def test_the_report_fits_80_columns_and_prints_names_as_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    layers = {"[red]a[/b]": LAYERS["big"], "\x1b[2J:smile:": LAYERS["small"]}
    layers["model/" * 20] = LAYERS["depthwise"]
    print_report(explore_on_rtl(job(independent(**layers)), 1))
    report = capsys.readouterr().out
    assert max(map(len, report.splitlines())) <= 80
    for text in ("[red]a[/b]", r"\x1b[2J:smile:", "The slot goes to conv 3x3 on 32x32", "100 MHz"):
        assert text in " ".join(report.split())
    assert "…" not in report
