"""Seeded random ONNX graphs against onnxruntime."""

import numpy as np
import pytest

import cotune
from cotune.network.reference import sample_inputs
from cotune.readers import read_network
from tests.cotune.readers.random_graphs import RandomGraph
from tests.onnx_models import assert_matches_onnxruntime, run_onnxruntime


def seeds(quick, slow):
    marked = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, quick + slow))
    return pytest.mark.parametrize("seed", [*range(quick), *marked])


def test_in_numpy(tmp_path):
    for seed in range(100, 160):
        assert_matches_onnxruntime(RandomGraph(seed).save(tmp_path))


@seeds(4, 16)
def test_on_the_rtl(tmp_path, seed):
    assert_matches_onnxruntime(RandomGraph(seed).save(tmp_path), design="none")


@seeds(3, 9)
def test_quantised_on_the_rtl(tmp_path, seed):
    """Two roundings in place of one move a value by a step, and later layers pass that on."""
    graph = RandomGraph(seed, softmax=False, quantized=True)
    assert_matches_onnxruntime(graph.save(tmp_path), design="none", steps=2 * graph.SCALE)


@pytest.mark.slow
def test_tuned_through_the_public_call(tmp_path):
    path = RandomGraph(0, blocks=3).save(tmp_path)
    inputs = sample_inputs(read_network(path).inputs)
    (expected,) = run_onnxruntime(path, inputs).values()
    ours = cotune.run(path, inputs, design="none", jobs=1).output
    assert np.abs(ours - expected).max() <= 1e-5 * np.abs(expected).max()
