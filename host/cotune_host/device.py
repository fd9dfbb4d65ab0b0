"""The one interface to anything that runs firmware, simulated or real."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Protocol


class Ending(enum.Enum):
    """Why an execution stopped."""

    HALTED = "halted"  # the firmware ran its halt instruction
    TIMED_OUT = "timed out"
    BUS_ERROR = "bus error"  # a master reached outside the device's memory


@dataclass(frozen=True)
class Execution:
    """What a device reports after running firmware."""

    ending: Ending
    exit_code: int
    cycles: int
    instructions: int
    program_counter: int
    steps_done: int  # records written to the step log


class Device(Protocol):
    """Main memory from address 0, and a core that runs from it."""

    @property
    def basis(self) -> str:
        """`simulated` or `board`."""

    @property
    def memory_bytes(self) -> int: ...

    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...

    def execute(self, entry: int, *, log_address: int, cycle_limit: int) -> Execution:
        """Resets the system, so that caches are cold, and runs it from `entry`.

        The end of each step appends one record to the log at `log_address`.
        """

    def close(self) -> None: ...
