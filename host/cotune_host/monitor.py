"""Runs a build's firmware, and says in which layer and why a run went wrong."""

import itertools
import struct

from cotune_host.device import Device, Ending, Execution
from cotune_host.errors import FirmwareError
from cotune_host.manifest import FirmwareEntry

_TRAP_RECORD = struct.Struct("<III")
# RISC-V's `mcause`. `{}` takes the address at fault.
_TRAP_CAUSES = {
    0: "misaligned jump at address {:#x}",
    1: "instruction access fault at address {:#x}",
    2: "illegal instruction",
    3: "breakpoint",
    4: "misaligned load at address {:#x}",
    5: "load access fault at address {:#x}",
    6: "misaligned store at address {:#x}",
    7: "store access fault at address {:#x}",
    11: "environment call",
}


def run_to_end(device: Device, firmware: FirmwareEntry) -> Execution:
    """Raises `FirmwareError` unless the firmware halts having logged every step."""
    execution = device.execute(
        firmware.entry, log_address=firmware.log_address, cycle_limit=firmware.cycle_limit
    )
    ends = list(itertools.accumulate(step.records for step in firmware.steps))
    if (execution.ending, execution.exit_code, execution.steps_done) == (
        Ending.HALTED,
        0,
        ends[-1],
    ):
        return execution
    unfinished = (step for step, end in zip(firmware.steps, ends) if end > execution.steps_done)
    layer = next(unfinished, firmware.steps[-1]).layers[0]
    raise FirmwareError(f"layer {layer.name!r}: {_cause(device, firmware, execution)}")


def _cause(device: Device, firmware: FirmwareEntry, execution: Execution) -> str:
    program_counter = execution.program_counter
    if execution.ending is Ending.TIMED_OUT:
        cause = f"hung, and was stopped by the watchdog after {execution.cycles:,} cycles"
    elif execution.ending is Ending.BUS_ERROR:
        cause = "bus error, an access outside the buffer"
    elif execution.exit_code == firmware.trap_exit_code:
        record = device.read(firmware.trap_address, _TRAP_RECORD.size)
        code, program_counter, address = _TRAP_RECORD.unpack(record)
        cause = "trap, " + _TRAP_CAUSES.get(code, f"cause {code}").format(address)
    else:
        cause = f"halted with exit code {execution.exit_code} after {execution.steps_done} steps"
    return f"{cause} (program counter {program_counter:#x})"
