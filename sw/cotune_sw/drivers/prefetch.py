"""An accelerator fetches weights ahead, so a step's time depends on what ran before it."""

import enum
from collections.abc import Callable
from typing import NamedTuple

_QUEUED_UPDATES = 4  # how far the fetching of weights can run ahead of the arithmetic


class Weights(enum.Enum):
    """What a cycle model assumes of a step's weights."""

    QUEUED = enum.auto()  # a step like itself came before
    UNFETCHED = enum.auto()  # the slot was idle
    FREE = enum.auto()  # they take no time on the bus


class Prefetch(NamedTuple):
    """How one instance of a step meets the steps around it."""

    idle_cycles: int  # with none of its weights fetched ahead
    primed_cycles: int  # with all that have room
    open_share: float  # of its time, the end in which the next step's weights may be fetched
    read_cycles: int  # for which it keeps the bus busy

    @staticmethod
    def of(
        predict: Callable[[Weights], int], buffer_beats: int, updates: int, read_cycles: float
    ) -> "Prefetch":
        idle = predict(Weights.UNFETCHED)
        primed = max(predict(Weights.FREE), idle - buffer_beats)
        return Prefetch(idle, primed, min(_QUEUED_UPDATES / updates, 1), round(read_cycles))
