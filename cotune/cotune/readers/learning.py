"""Which of a model file's constants training changes, by one rule for every format."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

Tensor = TypeVar("Tensor", bound=Hashable)
Operator = TypeVar("Operator")


@dataclass(frozen=True)
class Use(Generic[Tensor, Operator]):
    """What one of the file's operators does with its tensors."""

    operator: Operator
    inputs: Sequence[Tensor | None]  # None for an optional one that is left out
    outputs: Sequence[Tensor]
    weights: Container[int]  # the positions among the inputs that are weights
    is_affine: bool  # it adds or multiplies


def learned_constants(
    uses: Iterable[Use[Tensor, Operator]], floats_of: Callable[[Tensor], np.ndarray | None]
) -> dict[Tensor, list[Operator]]:
    """The float32 constants that serve as weights and nothing else, with their readers.

    Several values that are added or multiplied count too, behind a layer that has weights.
    Before the first one they prepare the input.
    """
    readers, fixed, weighted = defaultdict(list), set[Tensor](), set[Tensor]()
    for use in uses:
        follows = not weighted.isdisjoint(use.inputs)
        for position, tensor in enumerate(use.inputs):
            if tensor is None or (values := floats_of(tensor)) is None:
                continue
            is_weight = position in use.weights or (use.is_affine and follows and values.size > 1)
            if is_weight and np.isfinite(values).all():
                readers[tensor].append(use.operator)
                follows = True
            else:
                fixed.add(tensor)
        weighted.update(use.outputs if follows else ())
    return {tensor: each for tensor, each in readers.items() if tensor not in fixed}
