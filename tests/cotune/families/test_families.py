"""Plug-ins on the RTL: the conformance bench, and the ranking."""

import numpy as np
import pytest

import cotune
from cotune.network.reference import sample_inputs
from tests.cotune.command_line import invoke, invoke_json
from tests.cotune.families.plugins import AUTOENCODER, MATVEC, MAXIMUM
from tests.cotune.small_system import DESIGN
from tests.litert import ModelBuilder, run_litert

POOL = """
name: pool
dtype: int8
input: {height: 4, width: 4, channels: 3}
layers:
  - {name: pool, type: maxpool, kernel: 2}
"""


def failed(result):
    return {check.name: check.detail for check in result.checks if not check.passed}


def test_a_family_that_wraps_verilog_conforms():
    outcome = invoke("conform", "maximum", "--plugin", MAXIMUM)
    assert (outcome.status, "It conforms." in outcome.output) == (0, True), outcome.output


@pytest.mark.parametrize(
    ("family", "caught_by", "spared"),
    [
        ("unsigned", {"outputs", "stalls", "system"}, {"axi", "handshake"}),
        ("impatient", {"axi"}, {"handshake"}),
        ("forgetful", {"reset"}, {"outputs", "stalls", "queueing", "system"}),
    ],
)
def test_each_fault_fails_its_own_check(family, caught_by, spared):
    names = set(failed(cotune.conform(family, plugins=MAXIMUM)))
    assert (caught_by - names, spared & names) == (set(), set())


def test_a_family_with_a_wrong_result_is_reported_and_left_unranked(tmp_path):
    (network := tmp_path / "pool.yaml").write_text(POOL)
    result = cotune.explore(network, plugins=MAXIMUM, designs=["unsigned", "maximum"], jobs=1)
    assert {row.kind: row.basis for row in result.ranking} == {
        "maximum": "simulated",
        "none": "simulated",
    }
    assert any("unsigned is left unranked" in it and "'pool'" in it for it in result.notes)


@pytest.mark.slow
def test_a_family_without_models_is_synthesised_and_simulated():
    result = invoke_json("explore", AUTOENCODER, "--plugin", MATVEC, "--design", "matvec")
    row = result["ranking"][0]
    assert (row["kind"], row["basis"], row["resources_basis"], row["predicted_cycles"]) == (
        "matvec",
        "simulated",
        "synthesized",
        None,
    )
    weights = cotune.inspect(AUTOENCODER).macs
    assert weights / 8 < row["cycles"] < 1.3 * weights / 8


@pytest.mark.slow
def test_a_built_in_family_conforms():
    assert failed(cotune.conform(DESIGN)) == {}


def test_a_plug_in_takes_a_multiply(tmp_path):
    model, shape = ModelBuilder(), [1, 3, 5, 4]
    model.operator("MUL", [model.input(shape), model.input(shape, 0.02)], model.tensor(shape))
    path, plugin = model.save(tmp_path), MAXIMUM.with_name("multiplier.py")
    inputs = sample_inputs(cotune.inspect(path).inputs)
    result = cotune.run(path, inputs, plugins=plugin, design="multiplier", jobs=1)
    assert [(it.type, it.on) for it in result.layers] == [("multiply", "multiplier")]
    assert np.array_equal(result.output, run_litert(path, inputs.values())[0][0])
