import struct

import pytest
from unicorn import UC_ARCH_RISCV, UC_MODE_RISCV32, Uc

from cotune_hw.cache import tools_dir
from cotune_sw.firmware.compiler import CompileError, compile_program, load_segments

SCRIPT = """SECTIONS {
    . = 0x1000; .text : { KEEP(*(.text._start)) *(.text* .rodata* .srodata*) }
    . = 0x4000; .data : { *(.data* .sdata*) } .bss : { *(.bss* .sbss*) }
}"""
START = """.section .text._start, "ax"
.globl _start
_start: li sp, 0x8000
    jal main
    nop
"""


def build(text, isa="rv32im", headers=None, **options):
    sources = {"start.S": START, "main.c": text, **(headers or {})}
    return compile_program(sources, isa, linker_script=SCRIPT, **options)


def test_a_program_runs_with_its_headers_and_runtime_library(tmp_path):
    (tmp_path / "outer.h").write_text("#define DIVISOR 1000003\n")
    text = """#include <stdint.h>
        #include "inner.h"
        #include "outer.h"
        volatile int64_t large = LARGE, zeroed[64];
        volatile float third = 1 / 3.0f;
        void main(void) {
            *(int64_t *)0x6000 = large / DIVISOR + zeroed[63];
            *(float *)0x6008 = third * 6;
        }"""
    elf = build(text, headers={"inner.h": "#define LARGE (1LL << 50)"}, include_dirs=[tmp_path])
    cpu = Uc(UC_ARCH_RISCV, UC_MODE_RISCV32)
    cpu.mem_map(0, 0x8000)
    cpu.mem_write(0, b"\xaa" * 0x8000)
    for address, data in load_segments(elf):
        cpu.mem_write(address, data)
    cpu.emu_start(0x1000, 0x1008, count=100_000)
    assert struct.unpack("<qf", cpu.mem_read(0x6000, 12)) == ((1 << 50) // 1000003, 2.0)


def test_compiling_is_repeatable_and_keeps_no_objects():
    def cached_objects():
        return set((tools_dir() / "zig").rglob("main.o"))

    before = cached_objects()
    assert build("int main(void) { return 1; }") == build("int main(void) { return 1; }")
    assert cached_objects() == before


def test_errors_carry_the_diagnostics():
    with pytest.raises(CompileError, match=r"main.c:1:.*missing"):
        build("int main(void) { return missing; }")
    with pytest.raises(ValueError, match="rv64gc"):
        build("", isa="rv64gc")
