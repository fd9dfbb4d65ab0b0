"""The system's RTL and a model of its memory, behind the interface that boards have."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from cotune_host.device import Ending, Execution
from cotune_hw.bus import BURST_BEATS, PAGE_BYTES, MemoryTiming
from cotune_hw.config import SocConfig
from cotune_hw.control import Register, Status
from cotune_hw.step_log import RECORD_BYTES
from cotune_sims.build import build_model
from cotune_sims.harness import Harness

_ADDRESS_SPACE_BYTES = 1 << 32
_CHUNK_CYCLES = 50_000  # Python sees Ctrl-C only between chunks
_DRAIN_BURSTS = 64  # more than the arbiters can have outstanding


class SimulatedDevice:
    """A `Device` simulated in this process. Its memory starts as zeros and costs nothing unused.

    `trace` names a VCD file for the waveform of every run until `close`. With `stop_idle_clock`
    off, the slot's clock always runs, as on a board; that is slower and gives the same results.
    """

    basis = "simulated"

    def __init__(
        self,
        config: SocConfig,
        timing: MemoryTiming,
        memory_bytes: int,
        *,
        trace: Path | None = None,
        stop_idle_clock: bool = True,
    ) -> None:
        if not 0 < memory_bytes <= _ADDRESS_SPACE_BYTES:
            raise ValueError(f"memory_bytes is {memory_bytes}; it must be 1 to 4 GiB")
        if trace is not None:
            Path(trace).write_bytes(b"")  # Verilator would skip an unwritable file in silence
        self.memory_bytes = memory_bytes
        self._timing = timing
        # Rounded up, because the caches prefetch up to the end of a page.
        self._memory = np.zeros(memory_bytes + -memory_bytes % PAGE_BYTES, np.uint8)
        library = build_model(config, trace=trace is not None)
        self._harness = Harness(
            library, self._memory, timing, stop_idle_clock=stop_idle_clock, trace=trace
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._harness.close()

    def read(self, address: int, size: int) -> bytes:
        return self._span(address, size).tobytes()

    def write(self, address: int, data: bytes) -> None:
        values = np.frombuffer(data, np.uint8)
        self._span(address, values.size)[:] = values

    def execute(
        self,
        entry: int,
        *,
        log_address: int,
        cycle_limit: int,
        on_step: Callable[[int], None] | None = None,
    ) -> Execution:
        """Resets the system, so that caches are cold, and runs it from `entry`.

        `on_step` gets each step's index while the simulation is paused at that step's end.
        Raises `SimulationError` if the hardware breaks a rule of the bus.
        """
        check_run(entry, log_address, cycle_limit)
        harness = self._harness
        harness.reset()
        harness.write_register(Register.ENTRY, entry)
        harness.write_register(Register.LOG_ADDRESS, log_address)
        harness.write_register(Register.RUN, 1)
        self._run(cycle_limit, on_step)
        if not harness.done:
            harness.write_register(Register.RUN, 0)
            harness.run(drain_cycles(self._timing))
        return execution_from({register: harness.read_register(register) for register in Register})

    def _run(self, cycles: int, on_step: Callable[[int], None] | None) -> None:
        harness = self._harness
        reported = 0
        while cycles and not harness.done:
            cycles -= harness.run(min(cycles, _CHUNK_CYCLES), pause_at_step=on_step is not None)
            if on_step is not None and reported < harness.steps:
                on_step(reported)
                reported += 1

    def _span(self, address: int, size: int) -> np.ndarray:
        if address < 0 or size < 0 or address + size > self.memory_bytes:
            raise ValueError(
                f"{size} bytes at {address:#x} are outside the memory of {self.memory_bytes} bytes"
            )
        return self._memory[address : address + size]


def check_run(entry: int, log_address: int, cycle_limit: int) -> None:
    """Raises `ValueError` for arguments that the control port would silently cut short."""
    for name, address, alignment in (
        ("entry", entry, 4),
        ("log_address", log_address, RECORD_BYTES),
    ):
        if address % alignment or not 0 <= address < _ADDRESS_SPACE_BYTES:
            raise ValueError(f"{name} is {address:#x}; it must be a 32-bit multiple of {alignment}")
    if cycle_limit < 1:
        raise ValueError(f"cycle_limit is {cycle_limit}; it must be at least 1")


def drain_cycles(timing: MemoryTiming) -> int:
    """How long the bursts in flight can take to finish once a run is stopped."""
    return _DRAIN_BURSTS * (timing.latency_cycles + BURST_BEATS)


def execution_from(registers: Mapping[Register, int]) -> Execution:
    """What the control port's registers say about the run that has ended."""
    status = Status(registers[Register.STATUS])
    if Status.BUS_ERROR in status:
        ending = Ending.BUS_ERROR
    elif Status.HALTED in status and Status.BUSY not in status:
        ending = Ending.HALTED
    else:
        ending = Ending.TIMED_OUT
    return Execution(
        ending=ending,
        exit_code=registers[Register.EXIT_CODE],
        cycles=registers[Register.CYCLES_HIGH] << 32 | registers[Register.CYCLES_LOW],
        instructions=(
            registers[Register.INSTRUCTIONS_HIGH] << 32 | registers[Register.INSTRUCTIONS_LOW]
        ),
        program_counter=registers[Register.PROGRAM_COUNTER],
        steps_done=registers[Register.STEPS_DONE],
    )
