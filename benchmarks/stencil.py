"""Prints the figures of docs/design/stencil.md: cycles on the RTL, and the cycle model's errors.

python -m benchmarks.stencil layers images model
"""

import argparse
from collections.abc import Iterator

import numpy as np

from cotune_hw.stencil.design import StencilDesign
from tests import operators
from tests.hw.slot_bench import random_step
from tests.sw.drivers.system import measure

INT8_DESIGNS = (
    StencilDesign(3, 1024, 8, 2, epilogue=8, weights=512, partials=1024, pool=True, packed=True),
    StencilDesign(3, 1024, 8, 4, epilogue=4, weights=512, partials=2048, pool=True, packed=True),
)
MODEL_DESIGNS = (
    *INT8_DESIGNS,
    StencilDesign(3, 512, 8, 2, fold=3, epilogue=2, depth=16, partials=128, pool=True),
    StencilDesign(3, 512, 2, 2, epilogue=2, weights=256, partials=512, dtype="float32"),
)
LAYERS = {
    "depthwise 3×3 on 25×5×64": operators.depthwise((25, 5, 64)),
    "depthwise 3×3, stride 2, on 48×48×16": operators.depthwise((48, 48, 16), stride=2),
    "1×1 on 25×5×64, 64 filters": operators.convolution((25, 5, 64), 64, 1),
    "3×3 on 32×32×16, 16 filters": operators.convolution((32, 32, 16), 16),
    "10×4, stride 2, on 49×10×1, 64 filters": operators.convolution(
        (49, 10, 1), 64, (10, 4), stride=2
    ),
    "3×3 on 256×256×1, 1 filter": operators.convolution((256, 256, 1), 1),
}


def layers() -> Iterator[str]:
    yield "| layer | " + " | ".join(map(str, INT8_DESIGNS)) + " |"
    for name, operator in LAYERS.items():
        runs = (measure(design, operators.step(operator))[0] for design in INT8_DESIGNS)
        cells = (f"{run.chained.cycles:,} ({run.cold.cycles:,})" for run in runs)
        yield f"| {name} | {' | '.join(cells)} |"


def images() -> Iterator[str]:
    yield "| window | cycles from reset | cycles a pixel |"
    for window in (3, 5, 7, 9):
        step = operators.step(operators.convolution((512, 512, 1), 1, window, dtype="float32"))
        design = StencilDesign(window, row=512, weights=512, column=1, dtype="float32")
        cycles = measure(design, step)[0].cold.cycles
        yield f"| {window} | {cycles:,} | {cycles / 512**2:.3f} |"


def model() -> Iterator[str]:
    yield "| design | layers | median error | worst error |"
    for design in MODEL_DESIGNS:
        random = np.random.default_rng(1)
        channels = 48 // design.dtype.size_bytes
        errors = []
        for _ in range(40):
            step = random_step(random, side=24, channels=channels, dtype=design.dtype)
            run, predicted = measure(design, step)
            errors.append(abs(predicted / run.chained.cycles - 1))
        yield f"| {design} | {len(errors)} | {np.median(errors):.1%} | {max(errors):.1%} |"


if __name__ == "__main__":
    tables = {table.__name__: table for table in (layers, images, model)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", nargs="+", choices=list(tables))
    for name in parser.parse_args().tables:
        for line in tables[name]():
            print(line, flush=True)
