"""Python's side of the C++ harness."""

import ctypes
import functools
import os
import weakref
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from cotune_hw.bus import MemoryTiming
from cotune_sims.errors import SimulationError

_FUNCTIONS: dict[str, tuple[Any, list[Any]]] = {
    "create": (c_void_p, [c_void_p, c_uint64, c_uint, c_uint, c_bool, c_char_p]),
    "destroy": (None, [c_void_p]),
    "reset": (None, [c_void_p]),
    "done": (c_bool, [c_void_p]),
    "flush_trace": (c_int, [c_void_p]),
    "steps": (c_uint64, [c_void_p]),
    "failure": (c_char_p, [c_void_p]),
    "run": (c_int64, [c_void_p, c_uint64, c_bool]),
    "read_register": (c_int64, [c_void_p, c_uint32]),
    "write_register": (c_int64, [c_void_p, c_uint32, c_uint32]),
}


class Harness:
    """One instance of a built model, with `memory` as its main memory."""

    def __init__(
        self,
        library: Path,
        memory: np.ndarray,
        timing: MemoryTiming,
        *,
        stop_idle_clock: bool,
        trace: Path | None,
    ) -> None:
        self._library = _load(library)
        self._trace = trace
        self._memory = memory  # the C++ side holds only its address
        self._handle = self._library.cotune_create(
            memory.ctypes.data,
            memory.size,
            timing.latency_cycles,
            timing.bursts_in_flight,
            stop_idle_clock,
            None if trace is None else os.fsencode(trace),
        )
        self.close = weakref.finalize(self, self._library.cotune_destroy, self._handle)

    @property
    def done(self) -> bool:
        return bool(self._call("done"))

    @property
    def steps(self) -> int:
        """How many steps have ended since the reset."""
        return self._call("steps")

    def reset(self) -> None:
        """Pulses the reset pin and forgets all bursts in flight."""
        self._call("reset")

    def run(self, cycles: int, *, pause_at_step: bool = False) -> int:
        """Returns the cycles run, which are fewer at the run's end or at a pause."""
        return self._call("run", cycles, pause_at_step)

    def read_register(self, address: int) -> int:
        return self._call("read_register", address)

    def write_register(self, address: int, value: int) -> None:
        self._call("write_register", address, value)

    def _call(self, name: str, *arguments: int) -> int:
        if not self.close.alive:
            raise ValueError("the simulated device is closed")
        result = getattr(self._library, f"cotune_{name}")(self._handle, *arguments)
        if self._trace and (number := self._library.cotune_flush_trace(self._handle)):
            raise OSError(number, os.strerror(number), str(self._trace))
        if result == -1:
            rule = self._library.cotune_failure(self._handle).decode()
            raise SimulationError(f"the hardware broke a bus rule on {rule}")
        return result


@functools.cache
def _load(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path))
    for name, (result, arguments) in _FUNCTIONS.items():
        function = getattr(library, f"cotune_{name}")
        function.restype, function.argtypes = result, arguments
    return library
