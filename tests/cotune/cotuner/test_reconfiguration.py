import itertools

import numpy as np
import pytest

from cotune.cotuner.reconfiguration import cheapest_sequence


@pytest.mark.parametrize("swap_cost", [0, 1, 4, 15, 10**6])
def test_the_sequence_is_the_one_that_brute_force_finds(swap_cost):
    random = np.random.default_rng(swap_cost)
    for _ in range(40):
        costs = random.integers(0, 20, (random.integers(1, 7), random.integers(1, 4))).tolist()

        def total(path, costs=costs):
            swaps = sum(a != b for a, b in itertools.pairwise(path))
            work = sum(stage[choice] for stage, choice in zip(costs, path, strict=True))
            return work + swaps * swap_cost, swaps

        every_path = itertools.product(range(len(costs[0])), repeat=len(costs))
        assert total(cheapest_sequence(costs, swap_cost)) == min(map(total, every_path))
