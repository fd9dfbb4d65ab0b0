"""Runs .tflite and .onnx models on the RTL, and compares their outputs with their oracles'.

    python -m benchmarks.oracles MODEL... [--design D]... [--inputs N]

The designs are `none` and `best` by default, and `reference` is NumPy. The exit status is 1 if an
output is beyond its tolerance. docs/reference/operators.md states the oracles and the tolerances.
"""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import cotune
from cotune.readers import read_network
from cotune_sw.layers import Tensor
from cotune_sw.operators import DType
from cotune_sw.operators.formulas.conversion import Dequantize
from tests.cotune.readers.public_models import DIGESTS
from tests.litert import run_litert
from tests.onnx_models import run_onnxruntime

FLOAT_TOLERANCE = 1e-5  # of the largest output
QUANTISED_TOLERANCE_STEPS = 8  # each layer may round one step apart, and passes that on


class Case(NamedTuple):
    oracle: str
    inputs: np.ndarray
    expected: np.ndarray
    tolerance: float
    digest: Callable[[np.ndarray], object] = np.ravel  # what the oracle tells of an output


def published_case(path: Path, source: Tensor, count: int) -> Case | None:
    """From samples/expected.json beside the model."""
    listing = path.parent / "samples/expected.json"
    published = json.loads(listing.read_text()).get(path.stem) if listing.exists() else None
    if published is None:
        return None
    names, expected = zip(*list(published["expected"].items())[:count], strict=True)
    files = (listing.parent / path.stem / name for name in names)
    inputs = [np.fromfile(it, np.int8, source.size_bytes).reshape(source.shape) for it in files]
    digest = DIGESTS[published["kind"]]
    return Case(
        "TFLite Micro, published",
        np.stack(inputs),
        np.array(expected),
        0,
        lambda output: digest(output.astype(np.int64)),
    )


def seeded_case(path: Path, count: int) -> Case:
    network, random = read_network(path), np.random.default_rng(0)
    (source,), (output,) = network.inputs, network.outputs
    if source.dtype is DType.FLOAT32:
        inputs = random.random((count, *source.shape), np.float32)
        inputs[::2] *= 16  # so that a model that expects larger numbers is not saturated by all
    else:
        inputs = random.integers(256, size=(count, *source.shape)).astype(source.dtype.value)
    if path.suffix == ".onnx":
        oracle = "onnxruntime"
        expected = np.stack(
            [run_onnxruntime(path, {source.name: it})[output.name] for it in inputs]
        )
    else:
        oracle, expected = "LiteRT", np.stack([run_litert(path, [it])[-1] for it in inputs])
    formula = getattr(network.layers[-1].operator, "formula", None)
    if output.dtype is not DType.FLOAT32:
        return Case(oracle, inputs, expected, QUANTISED_TOLERANCE_STEPS)
    steps = QUANTISED_TOLERANCE_STEPS * formula.scale if isinstance(formula, Dequantize) else 0
    return Case(oracle, inputs, expected, steps + FLOAT_TOLERANCE * float(np.abs(expected).max()))


def compare(path: Path, design: str, count: int, jobs: int | None) -> tuple[bool, list[str]]:
    """Whether every output is within its tolerance, and the cells of a row."""
    case = published_case(path, cotune.inspect(path).inputs[0], count) or seeded_case(path, count)
    if design == "reference":
        result = cotune.run(path, case.inputs, device=design)
    else:
        result = cotune.run(path, case.inputs, design=design, jobs=jobs)
    ours = np.array([case.digest(output) for output in result.output], np.float64)
    error = np.abs(ours.ravel() - case.expected.ravel()).max()
    in_hardware = sum(layer.on != "software" for layer in result.layers)
    cells = [path.name, case.oracle, str(len(ours)), result.design or design]
    cells += [f"{in_hardware} of {len(result.layers)}", f"{error:.2g}", f"{case.tolerance:.2g}"]
    return bool(error <= case.tolerance), cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--design", action="append")
    parser.add_argument("--inputs", type=int, default=2, help="at most this many for each model")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print("| model | oracle | inputs | design | layers in hardware | error | tolerance | |")
    print("|---" * 8 + "|")
    all_pass = True
    for path in options.models:
        for design in options.design or ["none", "best"]:
            passes, cells = compare(path, design, options.inputs, options.jobs)
            print(f"| {' | '.join(cells)} | {'passes' if passes else 'FAILS'} |", flush=True)
            all_pass &= passes
    sys.exit(not all_pass)


if __name__ == "__main__":
    main()
