"""What drives a design's pins, one cycle at a time."""

import random
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from cotune_sims.bench.monitors import StreamMonitor

_RESET_CYCLES = 2  # no more than the system gives its slot
_RUN_LENGTHS = (1, 1, 1, 1, 2, 3, 5, 24)  # the long ones fill and empty a design's queues


async def tick(dut: Any) -> None:
    """Waits for the next rising edge. Pins then read as just before it, and writes follow it."""
    await dut.clk.rising_edge


async def reset(dut: Any) -> None:
    dut.rst.value = 1
    for _ in range(_RESET_CYCLES):
        await tick(dut)
    dut.rst.value = 0


class Stalls:
    """Says for each cycle whether to stall: for `probability` of them, in runs of random length."""

    def __init__(self, probability: float, seed: int | str) -> None:
        if not 0 <= probability < 1:
            raise ValueError(
                f"the stall probability is {probability}; it must be from 0 to below 1"
            )
        self._probability = probability
        self._random = random.Random(seed)
        self._stalled = False
        self._cycles_left = 0

    def __call__(self) -> bool:
        if not self._probability:
            return False
        if not self._cycles_left:
            self._stalled = self._random.random() < self._probability
            self._cycles_left = self._random.choice(_RUN_LENGTHS)
        self._cycles_left -= 1
        return self._stalled


class Driver:
    """One input pin. Writes are slow, so it skips those that change nothing."""

    def __init__(self, pin: Any) -> None:
        self._pin = pin
        self._value: int | None = None
        self.set(0)

    def set(self, value: int) -> None:
        if value != self._value:
            self._pin.value = self._value = int(value)


class StreamSource:
    """Offers `items` in order, with gaps. Call `drive` before each edge and `sample` at it."""

    def __init__(
        self,
        dut: Any,
        prefix: str,
        items: Iterable[Sequence[int]],
        stalls: Stalls,
        fields: Sequence[str] = ("payload",),
    ) -> None:
        self.items = deque(items)
        self._stalls = stalls
        self._monitor = StreamMonitor(dut, prefix, ())
        self._valid = Driver(dut[f"{prefix}valid"])
        self._fields = [Driver(dut[prefix + name]) for name in fields]

    def drive(self) -> None:
        if self._monitor.waiting is None:
            offer = bool(self.items) and not self._stalls()
            self._valid.set(offer)
            if offer:
                for field, value in zip(self._fields, self.items[0], strict=True):
                    field.set(value)

    def sample(self) -> bool:
        """Whether an item was taken in this cycle."""
        taken = self._monitor.sample() is not None
        if taken:
            self.items.popleft()
        return taken
