"""The study of Roberts (2016), from the paper's own times."""

import pytest

import cotune
from benchmarks import roberts
from tests.conftest import ROOT


def test_table_1_gives_the_papers_totals_and_winners(tmp_path):
    tables = ROOT.parent / "shared" / "roberts"
    if not tables.is_dir():
        pytest.skip("the paper's tables are not in ../shared/roberts")
    rows = list(roberts.from_supplied_costs(tables, tmp_path))
    assert len(rows) == 25
    assert max(row.worst_error for row in rows) <= 0.04
    sweeps = [row for row in rows if row.table in roberts.SWEEPS]
    assert sum(roberts.winner(row.ours) == roberts.winner(row.paper) for row in sweeps) >= 19


def test_the_example_gives_the_slot_to_the_papers_window():
    examples = ROOT / "examples"
    result = cotune.explore(
        examples / "roberts_shrinking.yaml", costs=examples / "roberts_shrinking_costs.csv"
    )
    assert result.winner.design == "stencil:5"
    assert result.winner.time_ms == pytest.approx(3634, rel=0.04)  # Table III, at β = 9
