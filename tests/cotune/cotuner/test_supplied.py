import pytest

import cotune

NETWORK = """
name: levels
dtype: float32
layers:
  - {name: w5, type: conv, filters: 1, kernel: 5, input: {height: 512, width: 512, channels: 1}}
  - {name: w3, type: conv, filters: 1, kernel: 3, input: {height: 512, width: 512, channels: 1},
     count: 5000}
"""
COSTS = """layer,design,time_ms
w5,none,900
w3,none,0.25
w5,large,10
w3,large,0.125
w3,small,0.05
"""


@pytest.fixture
def explore(tmp_path):
    def call(costs=COSTS, **options):
        (tmp_path / "levels.yaml").write_text(NETWORK)
        (tmp_path / "costs.csv").write_text(costs)
        return cotune.explore(tmp_path / "levels.yaml", costs=tmp_path / "costs.csv", **options)

    return call


def times(result):
    return [(row.design, row.layers, row.time_ms) for row in result.ranking]


def test_a_design_serves_the_layers_that_it_has_rows_for(explore):
    result = explore()
    assert times(result) == [
        ("large", ("w5", "w3"), 635),
        ("small", ("w3",), 1150),
        ("none", (), 2150),
    ]
    assert {(it.cycles, it.resources, it.basis) for it in result.ranking} == {
        (None, None, "supplied")
    }
    assert [(it.design, it.time_ms) for it in result.layer_types] == [
        ("small", 1150),
        ("large", 1260),
    ]
    assert (result.verified, result.software.cycles) == (None, None)
    assert [row.design for row in explore(designs="small").ranking] == ["small", "none"]


def test_without_sharing_each_type_gets_its_best_design(explore):
    assert times(explore(share=False))[:2] == [("small", ("w3",), 1150), ("large", ("w5",), 1260)]


@pytest.mark.parametrize(
    ("swap_ms", "swaps", "time_ms"), [(0, 1, 260), (374, 1, 634), (376, 0, 635)]
)
def test_a_swap_is_planned_only_if_it_pays(explore, swap_ms, swaps, time_ms):
    plan = explore(reconfigure_ms=swap_ms).reconfiguration
    assert (plan.swaps, plan.time_ms, plan.basis, plan.label) == (
        swaps,
        time_ms,
        "supplied",
        "plan",
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"costs": COSTS + "w55,large,1"}, "line 7: unknown layer 'w55'.*did you mean 'w5'"),
        ({"costs": COSTS.replace("w3,none", "w3,other")}, "'w3' has no row for software"),
        ({"designs": ["smal"]}, "did you mean 'small'"),
        ({"overlap": True}, "--overlap cannot go with --costs"),
        ({"reconfigure_ms": float("nan")}, "--reconfigure-ms is nan"),
    ],
)
def test_bad_input_is_refused(explore, options, cause):
    with pytest.raises(cotune.InputError, match=cause):
        explore(**options)
