"""Small programs for the system, in assembly."""

import random

from cotune_hw.config import SocConfig
from cotune_hw.coprocessor import OPCODE, Operation
from cotune_sw.firmware.compiler import compile_program, load_segments
from tests.copier import CopierDesign, copy

CONFIG = SocConfig(slot=CopierDesign())
ENTRY = 0x100
DATA = 0x2000
LOG = 0x7000
MEMORY_BYTES = 0x8000

_MACROS = f"""
.macro command funct, source, target
    li t5, \\source
    li t6, \\target
    .insn r {OPCODE}, {Operation.COMMAND.value}, \\funct, x0, t5, t6
.endm
.macro wait
    .insn r {OPCODE}, {Operation.FENCE.value}, 0, x0, x0, x0
.endm
.macro mark
    .insn r {OPCODE}, {Operation.MARK.value}, 0, x0, x0, x0
.endm
.macro halt register
    .insn r {OPCODE}, {Operation.HALT.value}, 0, x0, \\register, x0
.endm
.globl _start
_start:
"""


def assemble(text):
    """The segments of a program that starts at `ENTRY`."""
    script = f"PHDRS {{ all PT_LOAD; }} SECTIONS {{ . = {ENTRY}; .text : {{ *(.text) }} :all }}"
    sources = {"program.s": f"{_MACROS}{text}\n"}
    return load_segments(compile_program(sources, "rv32im", linker_script=script))


def command(fields):
    return "command {}, {}, {}".format(*fields)


def execute(device, segments, cycle_limit=100_000, log_address=LOG, **options):
    for address, data in segments:
        device.write(address, data)
    return device.execute(ENTRY, log_address=log_address, cycle_limit=cycle_limit, **options)


ENDLESS_TRAFFIC = f"""
    li s0, {DATA + 0x2000}
1:  {command(copy(DATA, DATA + 0x1000, 16, end_step=False))}
    addi t0, t0, 1
    sw t0, 0(s0)
    j 1b
"""


NOISE = random.Random(0).randbytes(0x1000)
# Software and the slot take turns, and then share the bus, with idle time in between.
MIXED = f"""
    li s0, {DATA}
    li t0, 32
1:  sw t0, 0(s0)
    addi s0, s0, 4
    addi t0, t0, -1
    bnez t0, 1b
    mark
    {command(copy(DATA, DATA + 0x1000, 16))}
    wait
    li t0, 50
1:  addi t0, t0, -1
    bnez t0, 1b
    {command(copy(DATA + 0x1000, DATA + 0x1100, 7, end_step=False))}
    {command(copy(DATA + 0x1100, DATA + 0x1200, 3))}
    li t0, 24
1:  lw t1, 0(s0)
    sw t1, 4(s0)
    addi s0, s0, 68
    addi t0, t0, -1
    bnez t0, 1b
    wait
    li s0, {DATA + 0x1200}
    lw a0, 8(s0)
    mark
    halt a0
"""
