"""Prints the figures of docs/design/gemm.md: square products on RTL, and the model's errors.

python -m benchmarks.gemm
"""

import numpy as np

from cotune_hw.gemm.design import GemmDesign
from tests import operators
from tests.hw.slot_bench import random_step
from tests.sw.drivers.system import measure

LARGE = GemmDesign(16, 16, lanes=8, scratchpad=64, accumulator=256, output=32)
SMALL = GemmDesign(4, 4, lanes=2, scratchpad=4, accumulator=32, output=2)
FLOAT = GemmDesign(8, 4, lanes=2, scratchpad=16, output=8, packed=False, dtype="float32")

if __name__ == "__main__":
    print("| product | cycles | array busy |\n|---|---|---|")
    for side in (128, 256, 512):
        counts = measure(LARGE, operators.step(operators.dense(side, side, rows=side)))[0].cold
        print(f"| {side}³ | {counts.cycles:,} | {counts.compute / counts.cycles:.1%} |", flush=True)

    print("\n| design | median error | worst error |\n|---|---|---|")
    for design in (SMALL, LARGE, FLOAT):
        random, errors = np.random.default_rng(1), []
        for _ in range(40):
            step = random_step(
                random, side=24, channels=48 // design.dtype.size_bytes, dtype=design.dtype
            )
            measured, predicted = measure(design, step)
            errors.append(abs(predicted / measured.chained.cycles - 1))
        print(f"| `{design}` | {np.median(errors):.1%} | {max(errors):.1%} |", flush=True)
