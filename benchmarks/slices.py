"""Holds slices of seeded long accelerator steps against whole runs, for docs/design/tuning.md.

python -m benchmarks.slices
"""

import numpy as np

from cotune.basis import Basis
from tests import operators
from tests.cotune.cotuner.timings import STENCIL, price_of, timing_of
from tests.cotune.small_system import DESIGN, LARGE_DESIGN

STEPS = 8  # for each design
LEAST_CYCLES, MOST_CYCLES = 500_000, 1_200_000


def random_convolution(random: np.random.Generator):
    height, width = random.integers(8, 120, 2).tolist()
    channels, filters = (round(2 ** random.uniform(3, 9)) for _ in range(2))
    kernel, stride = int(random.choice([1, 3])), int(random.choice([1, 1, 2]))
    return operators.convolution((height, width, channels), filters, kernel, stride=stride)


if __name__ == "__main__":
    print("| design | median error | worst error | within the error bar |\n|---|---|---|---|")
    for design in (DESIGN, LARGE_DESIGN, STENCIL):
        random, errors, covered = np.random.default_rng(0), [], 0
        while len(errors) < STEPS:
            step = operators.step(random_convolution(random))
            whole_timing = timing_of(design, step, 10**12)
            (trial,) = whole_timing.trials.values()
            if not LEAST_CYCLES < trial.expected_cycles < MOST_CYCLES:
                continue
            if (sliced := price_of(timing_of(design, step, 0))).basis is Basis.EXTRAPOLATED:
                whole = price_of(whole_timing).cycles
                errors.append(abs(sliced.cycles / whole - 1))
                covered += abs(sliced.cycles - whole) <= sliced.error_cycles
        figures = f"{np.median(errors):.2%} | {max(errors):.2%} | {covered} of {STEPS}"
        print(f"| `{design}` | {figures} |", flush=True)
