"""Runs a network on the user's samples: to find its ranges, and then to see what int8 costs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from cotune.errors import InputError
from cotune.network import Agreement, Network
from cotune.network.reference import run_reference
from cotune.problems import quote
from cotune_sw.operators import Clamp

Samples = Sequence[Mapping[str, np.ndarray]]


class Calibration:
    """What a float32 network does on some samples."""

    def __init__(self, network: Network, samples: Samples) -> None:
        self._samples = samples
        self._outputs: list[dict[str, np.ndarray]] = []
        self._ranges: dict[str, Clamp] = {}
        for number, sample in enumerate(samples, 1):
            arrays = run_reference(network, sample)
            for tensor in (*network.inputs, *(layer.output for layer in network.layers)):
                array = arrays[tensor.name]
                ends = [
                    (float(it) - tensor.zero_point) * tensor.scale
                    for it in (array.min(), array.max())
                ]
                if not all(map(math.isfinite, ends)):
                    raise InputError(
                        f"--calibrate: sample {number} makes {quote(tensor.name)} NaN or infinite"
                    )
                ends += self._ranges.get(tensor.name, ())
                self._ranges[tensor.name] = Clamp(min(ends), max(ends))
            self._outputs.append({it.name: arrays[it.name] for it in network.outputs})

    def range_of(self, tensor_names: Sequence[str]) -> Clamp:
        ends = [0.0, *(end for name in tensor_names for end in self._ranges[name])]
        return Clamp(min(ends), max(ends))

    def agreement(self, quantized: Network) -> tuple[Agreement, ...]:
        """For each output."""
        names = [tensor.name for tensor in quantized.outputs]
        runs = (run_reference(quantized, sample) for sample in self._samples)
        results = [{name: arrays[name] for name in names} for arrays in runs]
        return tuple(
            _compare(
                name,
                *(np.stack([run[name].ravel() for run in it]) for it in (self._outputs, results)),
            )
            for name in names
        )


def _compare(name: str, original: np.ndarray, quantized: np.ndarray) -> Agreement:
    original = original.astype(np.float64)
    errors = quantized - original
    return Agreement(
        output=name,
        samples=len(original),
        same_largest=int((original.argmax(axis=1) == quantized.argmax(axis=1)).sum()),
        largest_error=float(np.abs(errors).max()),
        relative_error=float(np.linalg.norm(errors) / max(float(np.linalg.norm(original)), 1e-30)),
    )
