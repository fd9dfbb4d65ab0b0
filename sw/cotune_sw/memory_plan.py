"""Places tensors in main memory, reusing a buffer once nothing reads it any more."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cotune_sw.kernel import ALIGNMENT_BYTES
from cotune_sw.layers import Step, Tensor
from cotune_sw.operators import Reshape


@dataclass(frozen=True)
class MemoryPlan:
    """Offsets, by tensor name, in an arena of `size_bytes`."""

    offsets: Mapping[str, int]
    size_bytes: int


@dataclass
class _Buffer:
    size_bytes: int
    first_step: int
    last_step: int
    offset: int = 0

    @property
    def end(self) -> int:
        # The gap keeps equal power-of-two buffers from contending for the same cache sets.
        return self.offset + align(self.size_bytes) + ALIGNMENT_BYTES

    def lives_with(self, other: "_Buffer") -> bool:
        return self.first_step <= other.last_step and other.first_step <= self.last_step


def align(size_bytes: int, boundary: int = ALIGNMENT_BYTES) -> int:
    return -(-size_bytes // boundary) * boundary


def is_alias(step: Step) -> bool:
    """Whether the step only renames its input, and so needs neither code nor a buffer."""
    return isinstance(step.head.operator, Reshape)


def plan_memory(
    steps: Sequence[Step], inputs: Iterable[Tensor], outputs: Iterable[Tensor]
) -> MemoryPlan:
    """The network's inputs and outputs are intact after a run; other tensors may not be."""
    buffers = {tensor.name: _Buffer(tensor.size_bytes, 0, len(steps)) for tensor in inputs}
    distinct = list(buffers.values())
    for index, step in enumerate(steps):
        for tensor in step.inputs:
            buffers[tensor.name].last_step = max(buffers[tensor.name].last_step, index)
        if is_alias(step):
            buffers[step.output.name] = buffers[step.inputs[0].name]
        else:
            # Even an output that nothing reads outlives its step, so that it can be checked.
            buffers[step.output.name] = _Buffer(step.output.size_bytes, index, index + 1)
            distinct.append(buffers[step.output.name])
    for tensor in outputs:
        buffers[tensor.name].last_step = len(steps)

    _place_largest_first(distinct)
    return MemoryPlan(
        offsets={name: buffer.offset for name, buffer in buffers.items()},
        size_bytes=max(buffer.end for buffer in distinct),
    )


def _place_largest_first(buffers: Iterable[_Buffer]) -> None:
    placed: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: -buffer.size_bytes):
        for other in sorted(filter(buffer.lives_with, placed), key=lambda other: other.offset):
            if buffer.end <= other.offset:
                break
            buffer.offset = max(buffer.offset, other.end)
        placed.append(buffer)
