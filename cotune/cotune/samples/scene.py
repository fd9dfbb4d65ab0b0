"""Steps laid out in one memory, with their commands, and the check of what a design made of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotune.samples.operators import inputs
from cotune.samples.subject import Driven
from cotune_sw.kernel import ALIGNMENT_BYTES
from cotune_sw.layers import Step, Tensor
from cotune_sw.reference import disagreement

_LONGEST_GAP_BYTES = 200
_PAGE_END = 4096 - 24  # a tensor that starts here crosses a page, which a burst must not


class Placed(NamedTuple):
    step: Step
    addresses: dict[str, int]  # by the name of the driver's pointer


class Scene:
    """Tensors lie between random bytes, aligned only to their items, as later instances are."""

    def __init__(self, seed: int) -> None:
        self.memory = bytearray()
        self.commands: list[tuple[int, int, int]] = []
        self.placed: list[Placed] = []
        self._random = np.random.default_rng(seed)

    def add(self, driven: Driven, *, across_page: bool = False, times: int = 1) -> "Scene":
        """Each further time, the step's input starts with the output of the time before."""
        step, item_bytes = driven.step, driven.step.output.dtype.size_bytes
        if across_page:
            self.memory += self._random.bytes((_PAGE_END - len(self.memory)) % 4096)
        addresses = {}
        for index, values in enumerate(self._inputs(step)):
            exactly_here = across_page and not index
            addresses[f"input{index}"] = self._place(values, item_bytes, gap=not exactly_here)
        addresses["constants"] = self._place(driven.constants, ALIGNMENT_BYTES)
        for remaining in reversed(range(times)):
            filler = self._inputs(step)[0] if remaining else b""
            filler += self._random.bytes(max(step.output.instance_bytes - len(filler), 0))
            addresses["output"] = self._place(filler, item_bytes)
            self.commands += driven.commands.resolved(addresses)
            self.placed.append(Placed(step, addresses))
            addresses = addresses | {"input0": addresses["output"]}
        return self

    def problem(self, step_memories: Sequence[bytes], final_memory: bytes) -> str | None:
        """What is wrong, given memory as it was at each `step_done` and at the end."""
        if len(step_memories) != len(self.placed):
            return f"step_done came {len(step_memories)} times for {len(self.placed)} steps"
        allowed = bytearray(self.memory)
        for (step, addresses), memory in zip(self.placed, step_memories, strict=True):
            values = self.inputs_of(Placed(step, addresses), bytes(allowed))
            output = _read(memory, addresses["output"], step.output)
            if problem := disagreement(step, values, output):
                return problem
            allowed[addresses["output"] : addresses["output"] + output.nbytes] = output.tobytes()
        changed = np.flatnonzero(np.array(allowed) != np.frombuffer(final_memory, np.uint8))
        if changed.size:
            return (
                f"{changed.size} bytes changed outside the output, or after step_done; "
                f"the first is at {changed[0]:#x}"
            )
        return None

    @staticmethod
    def inputs_of(placed: Placed, memory: bytes) -> list[np.ndarray]:
        return [
            _read(memory, placed.addresses[f"input{index}"], tensor)
            for index, tensor in enumerate(placed.step.inputs)
        ]

    def _inputs(self, step: Step) -> list[bytes]:
        return [it.tobytes() for it in inputs(step, int(self._random.integers(1 << 31)))]

    def _place(self, content: bytes, alignment: int, *, gap: bool = True) -> int:
        before = int(self._random.integers(1, _LONGEST_GAP_BYTES)) if gap else 0
        before += -(len(self.memory) + before) % alignment
        address = len(self.memory) + before
        # A design may read on to the end of a burst.
        self.memory += self._random.bytes(before) + content + self._random.bytes(ALIGNMENT_BYTES)
        return address


def _read(memory: bytes, address: int, tensor: Tensor) -> np.ndarray:
    return np.frombuffer(memory[address : address + tensor.instance_bytes], tensor.dtype.value)
