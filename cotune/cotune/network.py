"""The network graph that every reader produces."""

from dataclasses import dataclass

from cotune_sw.layers import Layer, Tensor


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in an order in which each comes after those that it reads."""

    name: str
    inputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]
    outputs: tuple[Tensor, ...]
    real_weights: bool  # False when they were drawn at random
    notes: tuple[str, ...] = ()  # what the user should know about how the file was read
