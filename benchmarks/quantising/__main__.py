"""Holds cotune's quantiser beside onnxruntime's, and prints docs/results/quantising.md's tables.

    python -m benchmarks.quantising FOLDER [NETWORK]... [--fastestdet FILE.onnx]

It needs the dependency group `benchmarks`. FOLDER keeps the networks, and onnxruntime's results,
for the next run. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import cotune
from benchmarks.quantising import models, peer
from benchmarks.quantising.models import Case

LEAST_MATCH, MOST_TIME_RATIO, MOST_BYTES = 0.97, 3, 2e9
# A child's peak memory would start from that of this process, so a small one stands between.
_METER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss * 1024])"""


def cost(*module: object) -> list[float]:
    """The CPU seconds and peak bytes of a Python module's whole process, on one thread."""
    command = [sys.executable, "-c", _METER, sys.executable, "-m", *map(str, module)]
    single = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=single))


def run_onnx(path: Path, inputs: np.ndarray) -> np.ndarray:
    session = onnxruntime.InferenceSession(path, peer.one_thread())
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: it[None]})[0] for it in inputs])


def run_cotune(case: Case, samples: object, inputs: np.ndarray) -> np.ndarray:
    return cotune.run(case.path, inputs, device="reference", dtype="int8", calibrate=samples).output


def error(found: np.ndarray, right: np.ndarray) -> float:
    return float(np.linalg.norm(found - right) / np.linalg.norm(right))


def matches(found: np.ndarray, right: np.ndarray) -> float:
    return float(np.mean(found.argmax(axis=1) == right.argmax(axis=1)))


def compare(name: str, case: Case, folder: Path) -> bool:
    np.save(samples := folder / f"{name}.npy", case.samples)
    model = onnx.load(case.path)
    if model.opset_import[0].version < 13:  # which scales for each filter need
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, source := folder / f"{name}.source.onnx")
    right, outputs, costs = run_onnx(case.path, case.inputs), {}, {}
    for method in peer.METHODS:
        quantized, record = (folder / f"{name}.{method}.{it}" for it in ("onnx", "json"))
        if not record.exists():
            record.write_text(json.dumps(cost(peer.__name__, source, samples, method, quantized)))
        outputs[method] = run_onnx(quantized, case.inputs)
        costs[method] = json.loads(record.read_text())
    costs["cotune"] = cost("cotune", "inspect", case.path, "--dtype=int8", "--calibrate", samples)
    outputs["cotune"] = run_cotune(case, samples, case.inputs)
    errors = {method: error(found, right) for method, found in outputs.items()}
    for method, found in outputs.items():
        (seconds, size), same = costs[method], f"{matches(found, right):.1%}" * case.is_classifier
        row(name, method, f"{errors[method]:.2%}", same, f"{seconds:.1f}", f"{size / 1e9:.2f}")
    seconds, size = costs["cotune"]
    is_quick = seconds <= MOST_TIME_RATIO * costs["Percentile"][0] and size < MOST_BYTES
    return errors["cotune"] == min(errors.values()) and (is_quick or name != "resnet18")


def spoiled(samples: np.ndarray) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each kind, its samples, and whether they may be refused."""

    def changed(where: object, values: object) -> np.ndarray:
        copy = samples.copy()
        copy[where] = values
        return copy

    yield "clean", samples, False
    yield "only 5", samples[:5], False
    yield "one pixel is 255", changed((37, 0, 3, 4), 255), False
    yield "one image is 16 times too large", changed(37, samples[37] * 16), True
    yield "one image is 255 times too large", changed(37, samples[37] * 255), True
    yield "30 images are 255 times too large", changed(slice(30), samples[:30] * 255), True
    yield "all are 4 times too large", samples * 4, True
    yield "all are 16 times too large", samples * 16, True
    yield "all are 255 times too large", samples * 255, True
    yield "all are 16 times too small", samples / 16, True
    yield "all are standardised", (samples - samples.mean()) / samples.std(), True
    yield "all run from -1 to 1", 2 * samples - 1, True
    yield "all are inverted", 1 - samples, True
    yield "all are blank", 0 * samples, True


def survive(cases: dict[str, Case]) -> bool:
    passed, rights = True, [run_onnx(it.path, it.inputs) for it in cases.values()]
    for kind, samples, may_refuse in spoiled(next(iter(cases.values())).samples):
        cells = []
        for case, right in zip(cases.values(), rights, strict=True):
            try:
                share = matches(run_cotune(case, samples, case.inputs), right)
                cells.append(f"{share:.1%}")
                passed &= share >= LEAST_MATCH
            except cotune.InputError as refusal:
                cells.append(
                    "samples refused" if "--calibrate:" in str(refusal) else "inputs refused"
                )
                passed &= may_refuse
        row(kind, *cells)
    return passed


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|" + "---|" * len(names))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=[*models.DIGITS, "resnet18"])
    parser.add_argument("--fastestdet", type=Path)
    arguments = parser.parse_args()
    (folder := arguments.folder).mkdir(parents=True, exist_ok=True)
    small = {it: models.digits(it, folder) for it in models.DIGITS if it in arguments.networks}
    cases = dict(small)
    if arguments.fastestdet:
        cases["fastestdet"] = models.fastestdet(arguments.fastestdet)
    if "resnet18" in arguments.networks:
        cases["resnet18"] = models.resnet18(folder)
    header("network", "quantiser", "error", "same answer", "CPU seconds", "peak GB")
    passed = [compare(name, case, folder) for name, case in cases.items()]
    if small:
        header("samples", *small)
        passed.append(survive(small))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
