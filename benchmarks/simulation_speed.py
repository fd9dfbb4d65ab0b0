"""Prints how long systems take to build from an empty cache, and how fast they simulate.

All times are CPU time. The core runs a loop of loads, products and stores; the slot is idle.
"""

import os
import resource
import statistics
import tempfile
import time

from cotune_hw.bus import MemoryTiming
from cotune_hw.config import SocConfig
from cotune_hw.export import soc_verilog
from cotune_hw.gemm.design import GemmDesign
from cotune_sims.build import build_model
from cotune_sims.device import SimulatedDevice
from cotune_sw.firmware.compiler import compile_program, load_segments

RUNS = 15
CYCLES = 200_000
MEMORY_BYTES = 0x8000

# It walks more memory than the data cache holds, so the bus is in use too.
PROGRAM = """
.globl _start
_start:
    li s0, 0x1000
    li s1, 0x7000
1:  lb t0, 0(s0)
    lb t1, 1(s0)
    lw t2, 4(s0)
    mul t0, t0, t1
    add a0, a0, t0
    xor a0, a0, t2
    sw a0, 4(s0)
    addi s0, s0, 8
    bne s0, s1, 1b
    j _start
"""


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def cycles_per_second(config: SocConfig, stop_idle_clock: bool) -> float:
    script = "SECTIONS { . = 0; .text : { *(.text) } }"
    elf = compile_program({"loop.s": PROGRAM}, config.core.isa, linker_script=script)
    speeds = []
    with SimulatedDevice(
        config, MemoryTiming(), MEMORY_BYTES, stop_idle_clock=stop_idle_clock
    ) as device:
        for address, data in load_segments(elf):
            device.write(address, data)
        for _ in range(RUNS):
            start = time.process_time()
            cycles = device.execute(0, log_address=0x800, cycle_limit=CYCLES).cycles
            speeds.append(cycles / (time.process_time() - start))
    return statistics.median(speeds)


def main() -> None:
    print("slot        export s  build s  M cycles/s  with its clock running")
    for name, slot in (("empty", None), ("gemm:16x16", GemmDesign(16, 16))):
        config = SocConfig(slot=slot)
        start = cpu_seconds()
        soc_verilog(config)
        exported = cpu_seconds()
        build_model(config)
        built = cpu_seconds()
        stopped, running = (cycles_per_second(config, stop) / 1e6 for stop in (True, False))
        print(
            f"{name:11} {exported - start:8.1f} {built - exported:8.1f} "
            f"{stopped:11.2f} {running:23.2f}"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["COTUNE_CACHE"] = empty_cache
        main()
