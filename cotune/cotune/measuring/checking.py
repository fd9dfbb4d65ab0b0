"""Compares what a device computed with the reference."""

from collections.abc import Iterable, Mapping

import numpy as np

from cotune.errors import CotuneError
from cotune_sw.firmware import Task
from cotune_sw.reference import disagreement, evaluate_step


class WrongResult(CotuneError):
    """A device's tensor differs from the reference."""


def check_steps(
    tasks: Iterable[Task], written: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]
) -> None:
    """Checks each step against the reference applied to the device's own inputs of that step.

    Rounding in float32 therefore does not pile up along the network. In int8 every step must be
    exact, which makes the whole network exact. `written` holds each tensor as its step left it,
    and `outputs` were read after the run. All have a leading axis of instances.
    """
    tensors = dict(written)
    for task in tasks:
        step, mixes_taps = task.step, any(kernel.mixes_taps for kernel in task.kernels)
        if step.is_alias:
            instances = zip(*(tensors[tensor.name] for tensor in step.inputs), strict=True)
            tensors[step.output.name] = np.stack([evaluate_step(step, *it) for it in instances])
            continue
        for instance, actual in enumerate(tensors[step.output.name]):
            inputs = [tensors[tensor.name][instance] for tensor in step.inputs]
            if problem := disagreement(step, inputs, actual, mixes_taps=mixes_taps):
                raise WrongResult(f"layer {step.head.name!r} differs from the reference: {problem}")
    for name, final in outputs.items():
        if final.tobytes() != tensors[name].tobytes():
            raise WrongResult(f"output {name!r} was overwritten by a later layer")
