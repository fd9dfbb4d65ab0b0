"""Runs the ONNX standard's node tests through the reader and the NumPy reference.

    uv run python benchmarks/onnx_node_tests.py [--refusals] [--rtl]

A test gives every operand as an input. If cotune refuses that, the test is tried again with all
but the first operand as constants, which is how a model holds weights, shapes and scales.
"""

import argparse
import copy
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

import cotune
from cotune.network import Network
from cotune.readers import read_network
from cotune.readers.onnx_model import CONVERTERS
from cotune.reference import run_reference

Arrays = Mapping[str, np.ndarray]
Runner = Callable[[Path, Network, Arrays], Arrays]


class Outcome(NamedTuple):
    test: str
    operators: frozenset[str]
    verdict: str  # passed, refused or wrong
    detail: str = ""


def collect() -> list[Any]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def on_reference(path: Path, network: Network, inputs: Arrays) -> Arrays:
    return run_reference(network, inputs)


def on_rtl(path: Path, network: Network, inputs: Arrays) -> Arrays:
    shaped = {it.name: inputs[it.name].reshape(it.shape) for it in network.inputs}
    return cotune.run(path, shaped, design="none", core="rv32imf", jobs=1).outputs


def run_tests(cases: Iterable[Any], run: Runner = on_reference) -> Iterator[Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        for case in cases:
            operators = frozenset(node.op_type for node in case.model.graph.node)
            yield Outcome(case.name, operators, *_judge(case, Path(folder, "model.onnx"), run))


def _judge(case: Any, path: Path, run: Runner) -> tuple[str, str]:
    operands, results = ([_plain(it) for it in part] for part in case.data_sets[0])
    inputs = dict(zip((info.name for info in case.model.graph.input), operands, strict=False))
    for constants in ([], list(inputs)[1:]):
        model = copy.deepcopy(case.model)
        for name in constants:
            if isinstance(inputs[name], np.ndarray):
                model.graph.initializer.append(onnx.numpy_helper.from_array(inputs[name], name))
        onnx.save(model, path)
        try:
            network = read_network(path)
            break
        except cotune.InputError as error:
            refusal = str(error).replace(f"{path}: ", "").replace("\n", " | ")
    else:
        return "refused", refusal
    outputs = run(path, network, inputs)
    for tensor, expected in zip(network.outputs, results, strict=True):
        actual = outputs[tensor.name]
        if actual.dtype != expected.dtype or expected.shape not in _shapes(actual):
            return "wrong", f"{actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
        if not np.allclose(actual.reshape(expected.shape), expected, case.rtol, case.atol, True):
            return "wrong", f"off by {np.abs(actual.astype(float) - expected).max():g}"
    return "passed", ""


def _plain(value: object) -> object:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _shapes(array: np.ndarray) -> list[tuple[int, ...]]:
    """cotune leaves out a leading axis of 1, and gives a scalar as one value."""
    return [array.shape, (1, *array.shape), *([()] if array.shape == (1,) else [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refusals", action="store_true", help="say why each test was refused")
    parser.add_argument("--rtl", action="store_true", help="run on the simulated core")
    arguments = parser.parse_args()
    outcomes = list(run_tests(collect(), on_rtl if arguments.rtl else on_reference))
    supported = [it for it in outcomes if it.operators <= CONVERTERS.keys()]
    others = [it for it in outcomes if not it.operators <= CONVERTERS.keys()]
    print(f"onnx {onnx.__version__}\n\n| tests | passed | refused | wrong |\n|---|---|---|---|")
    for title, group in (("of supported operators", supported), ("with other operators", others)):
        counts = Counter(outcome.verdict for outcome in group)
        print(f"| {title} | {counts['passed']} | {counts['refused']} | {counts['wrong']} |")
    for outcome in outcomes:
        is_listed = arguments.refusals and outcome.verdict == "refused" and outcome in supported
        if is_listed or outcome.verdict == "wrong":
            print(f"{outcome.verdict}: {outcome.test}: {outcome.detail}")


if __name__ == "__main__":
    main()
