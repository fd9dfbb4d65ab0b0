"""Operators bound to tensors, and the steps that run them."""

import math
from dataclasses import dataclass

from cotune_sw.operators import DType, Operator


@dataclass(frozen=True)
class Tensor:
    """An array in main memory. Its name is unique in its network."""

    name: str
    shape: tuple[int, ...]  # as the model gives it, without the batch axis
    dtype: DType
    scale: float = 1.0
    zero_point: int = 0
    count: int = 1  # independent instances, stored one after another

    @property
    def instance_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.size_bytes

    @property
    def size_bytes(self) -> int:
        return self.count * self.instance_bytes


@dataclass(frozen=True, eq=False)
class Layer:
    """An operator applied to each instance of its inputs. Its name is unique in its network."""

    name: str
    operator: Operator
    inputs: tuple[Tensor, ...]
    output: Tensor
    # What the model counts, where a convolution stands for something else, such as a mean.
    model_macs: int | None = None


@dataclass(frozen=True, eq=False)
class Step:
    """One layer plus what is fused into its epilogue: an `Add`, then a `Lookup`, each optional.

    Only the step's inputs and its output exist in main memory.
    """

    layers: tuple[Layer, ...]

    @property
    def head(self) -> Layer:
        return self.layers[0]

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The head's inputs, then the other operand of a fused add."""
        inner = {layer.output for layer in self.layers}
        return tuple(
            tensor for layer in self.layers for tensor in layer.inputs if tensor not in inner
        )

    @property
    def output(self) -> Tensor:
        return self.layers[-1].output
