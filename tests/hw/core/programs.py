"""Runs assembly on the simulated core and on unicorn."""

from dataclasses import dataclass

import unicorn

from cotune_host.device import Ending, Execution
from cotune_hw.bus import MEMORY_PORT, MemoryTiming
from cotune_hw.config import CoreConfig, SocConfig
from cotune_hw.coprocessor import OPCODE, Operation
from cotune_sims.device import SimulatedDevice
from cotune_sw.firmware.compiler import compile_program, load_segments

ENTRY = 0x2000
LOG = 0x100
DATA = 0x80000
MEMORY_BYTES = 0x100000
INTEGER = CoreConfig()
FLOAT = CoreConfig(isa="rv32imf")
VECTOR = CoreConfig(isa="rv32im_zve32x")
FLOAT_VECTOR = CoreConfig(isa="rv32imf_zve32f")
STREAMS = CoreConfig(isa="rv32imf_xssr")
DDR = MemoryTiming()

LINKER_SCRIPT = f"""
ENTRY(_start)
SECTIONS {{ . = {ENTRY}; .text : {{ KEEP(*(.text*)) }} .data : {{ KEEP(*(.data*)) }} }}
"""


def coprocessor(operation, rs1="x0", rs2="x0", funct=0):
    return f".insn r {OPCODE}, {operation.value}, {funct}, x0, {rs1}, {rs2}"


HALT = coprocessor(Operation.HALT, "a0")


@dataclass(frozen=True)
class Run:
    execution: Execution
    memory: bytes

    def words(self, count, address=DATA):
        return list(memoryview(self.memory)[address : address + 4 * count].cast("I"))


def link(sources, isa, include_dirs=(), data=b""):
    """A whole memory's contents: the program at ENTRY and `data` at DATA."""
    elf = compile_program(sources, isa, linker_script=LINKER_SCRIPT, include_dirs=include_dirs)
    image = bytearray(MEMORY_BYTES)
    for address, content in [*load_segments(elf), (DATA, data)]:
        image[address : address + len(content)] = content
    return bytes(image)


def assemble(text, isa="rv32im", data=b""):
    """The memory image of `text`, followed by a halt with a0 as its exit code."""
    source = f".option norelax\n.text\n.globl _start\n_start:\n{text}\n{HALT}\n"
    return link({"program.S": source}, isa, data=data)


def execute(device, image):
    device.write(0, image)
    execution = device.execute(ENTRY, log_address=LOG, cycle_limit=5_000_000)
    assert execution.ending is Ending.HALTED, execution
    return Run(execution, device.read(0, MEMORY_BYTES))


def run(image, core=INTEGER, timing=DDR, port=MEMORY_PORT, **options):
    with SimulatedDevice(SocConfig(core, port=port), timing, MEMORY_BYTES, **options) as device:
        return execute(device, image)


def emulate(image, halt_address):
    """The memory that unicorn leaves, and how many instructions it ran before the halt."""
    emulator = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
    emulator.mem_map(0, MEMORY_BYTES)
    emulator.mem_write(0, image)
    block_sizes = []
    emulator.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, at, size, __: block_sizes.append(size))
    emulator.emu_start(ENTRY, halt_address)
    return bytes(emulator.mem_read(0, MEMORY_BYTES)), sum(block_sizes) // 4
