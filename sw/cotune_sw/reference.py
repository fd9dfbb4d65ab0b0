"""What a step must compute, and the check of a measured output against it.

int8 results are exact. float32 results are computed in float64 and rounded once; a kernel that
rounds as it goes may differ from them by `error_bound`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from cotune_sw.layers import Layer, Step, Tensor
from cotune_sw.operators import Operator


def evaluate(operator: Operator, *inputs: np.ndarray) -> np.ndarray:
    """One instance's result, in the shape of `operator.output`. Inputs need only the right size."""
    dtype, shape = operator.output
    with np.errstate(invalid="ignore", over="ignore"):
        return operator.compute(_shaped(operator, inputs)).astype(dtype.numpy).reshape(shape)


def evaluate_step(step: Step, *inputs: np.ndarray) -> np.ndarray:
    """One instance's result in the shape of `step.output`, given an array per `step.inputs`."""
    *_, (_, _, result) = _walk(step, inputs)
    return result.reshape(step.output.shape)


def error_bound(step: Step, *inputs: np.ndarray, mixes_taps: bool = False) -> np.ndarray:
    """How far each output of a correct kernel may lie from `evaluate_step`. Zero in int8.

    A sum of n terms may be off by `min(n + 1, 4 * sqrt(n)) * ULP * sum(|term|)`. The first factor
    is the worst case of any order of summation. The second is 13 standard deviations or more of n
    independent roundings, and keeps the bound below one term in sums of thousands.

    `mixes_taps` is for a kernel such as Winograd's, whose sums hold other taps' products too.
    """
    errors: dict[Tensor, np.ndarray] = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for layer, operands, result in _walk(step, inputs):
            if layer.output.dtype.is_floating:
                own = layer.operator.transformed_error if mixes_taps else layer.operator.error
                bound = own(operands, result).ravel().astype(np.float64)
                errors[layer.output] = bound + (
                    _passed_on(layer, operands, errors) if errors else 0
                )
    bound = errors.get(step.output, np.zeros(step.output.shape)).reshape(step.output.shape)
    return np.where(np.isfinite(bound), bound, 0)


def disagreement(
    step: Step, inputs: Sequence[np.ndarray], actual: np.ndarray, *, mixes_taps: bool = False
) -> str | None:
    """Describes how one instance's output is wrong, or returns None if it is right.

    NaN and infinities must be where the reference has them.
    """
    expected = evaluate_step(step, *inputs)
    if actual.dtype != expected.dtype or actual.size != expected.size:
        return (
            f"the output is {actual.size} {actual.dtype} values, "
            f"not {expected.size} {expected.dtype} values"
        )
    actual = actual.reshape(expected.shape)
    wrong = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if wrong.any():
        with np.errstate(invalid="ignore"):
            bound = error_bound(step, *inputs, mixes_taps=mixes_taps)
            wrong &= ~(np.abs(actual.astype(np.float64) - expected) <= bound)
    if not wrong.any():
        return None
    first = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{np.count_nonzero(wrong)} of {wrong.size} values differ from the reference; "
        f"the first, at {list(first)}, is {actual[first]!s} instead of {expected[first]!s}"
    )


def _shaped(operator: Operator, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    for values, (dtype, _) in zip(inputs, operator.inputs, strict=True):
        if values.dtype != dtype.numpy:
            raise ValueError(f"a {dtype} {operator.type} was given {values.dtype} values")
    return [values.reshape(it.shape) for values, it in zip(inputs, operator.inputs, strict=True)]


def _walk(
    step: Step, inputs: Sequence[np.ndarray]
) -> Iterator[tuple[Layer, list[np.ndarray], np.ndarray]]:
    """Each layer, its inputs and its result."""
    values = dict(zip(step.inputs, inputs, strict=True))
    for layer in step.layers:
        operands = _shaped(layer.operator, [values[tensor] for tensor in layer.inputs])
        values[layer.output] = evaluate(layer.operator, *operands)
        yield layer, operands, values[layer.output]


def _passed_on(
    layer: Layer, operands: Sequence[np.ndarray], errors: dict[Tensor, np.ndarray]
) -> np.ndarray:
    """How far a stage's result moves when its operands are off by their errors."""

    def result(sign: int) -> np.ndarray:
        shifted = [
            values + sign * errors[tensor].reshape(values.shape) if tensor in errors else values
            for tensor, values in zip(layer.inputs, operands, strict=True)
        ]
        return layer.operator.compute(shifted).ravel()

    return np.maximum(np.abs(result(1) - result(0)), np.abs(result(-1) - result(0)))
