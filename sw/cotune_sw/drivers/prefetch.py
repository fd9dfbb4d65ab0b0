"""An accelerator fetches weights ahead, so a step's time depends on what ran before it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

QUEUED_UPDATES = 4  # how far the fetching of weights can run ahead of the arithmetic


class Weights(enum.Enum):
    """What a cycle model assumes of a step's weights."""

    QUEUED = enum.auto()  # a step like itself came before
    UNFETCHED = enum.auto()  # the slot was idle
    FREE = enum.auto()  # they take no time on the bus


class Bus(NamedTuple):
    """What a step asks of main memory, with all of its weights."""

    read_cycles: float  # for which it keeps the read channel busy
    shared_cycles: float = 0  # of the rate that reads and writes share
    read_share: float = 0  # of that rate, what the read channel can take
    contested_cycles: float = 0  # that the next step's weights take, whether they are spare or not

    def spare(self, cycles: float, fetched: float) -> float:
        """The read channel's cycles that are left, if so many were spent on it ahead of time."""
        spare = cycles - self.read_cycles
        if self.read_share:
            spare = min(spare, (cycles - self.shared_cycles) / self.read_share)
        return max(spare + fetched, 0)


class Room(NamedTuple):
    """A step's use of a buffer in which weights stay until their last pixel."""

    held_share: float = 0  # by its last weights, while the next step's are fetched
    needed_share: float = 0  # by those that it fetches ahead
    fill_cycles: float = 0  # on the bus, for a whole buffer of its weights

    def denied_by(self, before: "Room") -> float:
        """The bus cycles of its first weights that have to wait for the step before to end."""
        return max(before.held_share + self.needed_share - 1, 0) * self.fill_cycles


class Prefetch(NamedTuple):
    """How one instance of a step meets the steps around it."""

    idle_cycles: int  # with none of its weights fetched ahead
    primed_cycles: int  # with all that have room
    weight_cycles: int  # on the bus, of those
    updates: int
    bus: Bus
    room: Room = Room()

    @staticmethod
    def of(
        predict: Callable[[Weights], int], ahead: float, rest: float, updates: int, bus: Bus
    ) -> "Prefetch":
        """`ahead` are the bus cycles of what can be fetched early, and `rest` of other weights."""
        idle, free = predict(Weights.UNFETCHED), predict(Weights.FREE)
        primed = max(free, min(idle - round(ahead), free + round(rest)))
        return Prefetch(idle, primed, max(round(ahead), 1), updates, bus)

    def cycles(self, fetched: float) -> int:
        """If the steps before it left so many cycles of the bus for its weights."""
        saved = (self.idle_cycles - self.primed_cycles) * fetched / self.weight_cycles
        return round(
            self.idle_cycles - max(saved, min(fetched, self.idle_cycles - self.primed_cycles))
        )

    @staticmethod
    def none(cycles: int) -> "Prefetch":
        """Of a step that holds the bus throughout."""
        return Prefetch(cycles, cycles, 1, QUEUED_UPDATES, Bus(cycles))
