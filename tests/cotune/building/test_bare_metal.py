"""The C function, compiled for this machine and run against the Zynq top level."""

import ctypes
import re
import subprocess
from dataclasses import replace

import pytest

import cotune
from cotune.boards.bare_metal import bare_metal_sources
from cotune_host.manifest import BuildFolder
from cotune_hw.bus import MemoryTiming
from cotune_hw.compilers import zig_path
from cotune_sims.tools import cxx_compiler
from cotune_sims.virtual.board import verilog_of
from cotune_sims.zynq import FABRIC_ADDRESSES, SimulatedZynq
from tests.cotune.small_system import DESIGN, IMAGES, OTHER, SWITCHED_DESIGN, VECTORS

OK, OTHER_BITSTREAM, HELD_IN_RESET, BUS_ERROR, TRAPPED, TIMED_OUT = range(6)
BUFFER = 0x10_0000
SLCR = range(0xF800_0000, 0xF800_1000)
# The program's own array plays the ARM's cache: DDR sees it only through these two calls.
PLATFORM = f"""
#include <stddef.h>
#include <stdint.h>
uint32_t (*hook)(int kind, uintptr_t first, uintptr_t second);
#define COTUNE_READ32(address) hook(0, address, 0)
#define COTUNE_WRITE32(address, value) hook(1, address, value)
#define COTUNE_PHYSICAL(pointer) {BUFFER}
#include "cotune_infer.c"
void *buffer = memory;
void cotune_flush_cache(void *start, size_t size) {{ hook(2, (uintptr_t)start, size); }}
void cotune_invalidate_cache(void *start, size_t size) {{ hook(3, (uintptr_t)start, size); }}
"""
WARNINGS = ("-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror")
HOOK = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_int, ctypes.c_size_t, ctypes.c_size_t)


class Processor:
    def __init__(self, folder, base_address=None, ports=(0xF8008000,)):
        moved = f"#define COTUNE_BASE_ADDRESS {base_address}\n#define COTUNE_HP_PORT 2"
        (folder / "platform.c").write_text((moved if base_address else "") + PLATFORM)
        command = [*cxx_compiler().command, "-xc", *WARNINGS, "-shared", "-fPIC", "platform.c"]
        subprocess.run([*command, "-o", "platform.so"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "platform.so"))
        self.build = BuildFolder(folder)
        verilog = verilog_of(self.build, "block_design.v" if base_address else "top.v")
        self.fabric = SimulatedZynq(verilog, MemoryTiming(), base_address=base_address)
        ports = [0xF800A000] if base_address else ports
        self.elsewhere = {port + way: 0x101 for port in ports for way in (0, 0x14)}
        self.slcr = {0xC: 0, 0x240: 0}
        self.flushed_bytes = 0
        self._hook = HOOK(self._serve)
        address = ctypes.cast(self._hook, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(self.library, "hook").value = address
        self._offset = BUFFER - ctypes.c_void_p.in_dll(self.library, "buffer").value

    def _serve(self, kind, first, second):
        if kind < 2 and first in SLCR:
            return self._slcr(kind, first - SLCR.start, second)
        if kind == 0:
            return self.elsewhere[first] if first in self.elsewhere else self.fabric.read32(first)
        if kind == 1 and first in FABRIC_ADDRESSES:
            self.fabric.write32(first, second)
        elif kind == 1:
            self.elsewhere[first] = second
        elif kind == 2:
            self.fabric.ddr[first + self._offset :][:second] = bytearray(
                ctypes.string_at(first, second)
            )
            self.flushed_bytes += second
        else:
            ctypes.memmove(
                first, self.fabric.ddr[first + self._offset :][:second].tobytes(), second
            )
        return 0

    def _slcr(self, is_write, offset, value):
        if is_write and (offset, value) in ((0x4, 0x767B), (0x8, 0xDF0D)):
            self.slcr[0xC] = int(offset == 0x4)
        elif is_write and not self.slcr[0xC]:
            self.slcr[offset] = value
            self.fabric.hold_fabric_reset(bool(self.slcr[0x240] & 1))
        return self.slcr.get(offset, 0)

    def infer(self, image, function="cotune_infer"):
        output = ctypes.create_string_buffer(10)
        return getattr(self.library, function)(image.tobytes(), output), output.raw


@pytest.fixture
def processor(folder):
    return Processor(folder)


@pytest.fixture
def expected(network):
    outputs = cotune.run(network, IMAGES, device="reference", placeholders=True).output
    return [(OK, output.tobytes()) for output in outputs]


def test_it_computes_the_network_and_loads_once(processor, expected):
    assert processor.infer(IMAGES[0]) == expected[0]
    assert set(processor.elsewhere.values()) == {0x100}
    processor.flushed_bytes = 0
    assert [processor.infer(image) for image in IMAGES] == expected
    assert processor.flushed_bytes == IMAGES.nbytes


@pytest.mark.parametrize(
    ("instruction", "status"),
    [
        (0x0000006F, TIMED_OUT),  # j .
        (0xFE002E23, BUS_ERROR),  # sw zero, -4(zero)
    ],
)
def test_it_reports_a_failure_and_recovers(processor, expected, instruction, status):
    processor.infer(IMAGES[0])
    entry = BUFFER + processor.build.manifest.firmware.entry
    processor.fabric.ddr[entry:][:12].view("<u4")[:] = [instruction, 0x0FF0000F, 0x6F]
    assert processor.infer(IMAGES[1])[0] == status
    assert processor.infer(IMAGES[1]) == expected[1]


@pytest.mark.parametrize("locked", [0, 1])
def test_it_releases_the_fabric_from_reset(processor, expected, locked):
    processor.slcr = {0xC: locked, 0x240: 0xF}
    processor.fabric.hold_fabric_reset(True)
    assert processor.infer(IMAGES[0]) == expected[0]
    assert processor.slcr == {0xC: locked, 0x240: 0xE}


@pytest.mark.slow
def test_it_drives_a_block_design_that_starts_in_reset(folder, expected):
    processor = Processor(folder, 0x43C0_0000)
    processor.slcr[0x240] = 0xF
    processor.fabric.hold_fabric_reset(True)
    assert [processor.infer(image) for image in IMAGES] == expected
    assert set(processor.elsewhere.values()) == {0x100}


def test_it_widens_every_port_of_its_design(network, expected, tmp_path):
    options = {"design": SWITCHED_DESIGN, "bitstream": False, "placeholders": True, "jobs": 1}
    folder = cotune.build(network, tmp_path, **options).folder
    processor = Processor(folder, ports=(0xF8008000, 0xF800A000))
    assert processor.infer(IMAGES[0]) == expected[0]
    assert set(processor.elsewhere.values()) == {0x100}


def test_each_network_has_a_function_of_its_name(network, expected, tmp_path):
    (other := tmp_path / "other.yaml").write_text(OTHER)
    options = {"design": DESIGN, "bitstream": False, "placeholders": True, "jobs": 1}
    processor = Processor(cotune.build([network, other], tmp_path / "both", **options).folder)
    outputs = cotune.run(other, VECTORS, device="reference", placeholders=True).output
    for image, answer, vector, output in zip(IMAGES, expected, VECTORS, outputs, strict=True):
        assert processor.infer(image, "cotune_infer_a_b") == answer
        processor.flushed_bytes = 0
        assert processor.infer(vector, "cotune_infer_other_one") == (OK, output.tobytes())
        assert processor.flushed_bytes == vector.nbytes
    header = (tmp_path / "both" / "cotune_infer.h").read_text()
    assert "#define COTUNE_OTHER_ONE_INPUT0_ELEMENTS (1 * 1 * 24)" in header


@pytest.mark.parametrize("names", [("a-b", "A b"), ("层", "b")])
def test_names_that_c_cannot_tell_apart_become_numbers(first_build, names):
    manifest = BuildFolder(first_build.folder).manifest
    second = replace(manifest.networks[0], network=names[1])
    both = replace(manifest, network=names[0], other_networks=(second,))
    header = bare_metal_sources(both)["cotune_infer.h"]
    assert re.findall(r"cotune_infer\w*(?=\()", header) == ["cotune_infer_0", "cotune_infer_1"]


def test_it_refuses_another_bitstream(processor):
    registers = processor.build.manifest.registers
    processor.elsewhere[registers.base + registers.offsets["design_high"]] = 0
    assert processor.infer(IMAGES[0])[0] == OTHER_BITSTREAM
    assert processor.flushed_bytes == 0


def test_it_compiles_for_a_cortex_a9(folder):
    target = ("-target", "arm-freestanding-eabihf", "-mcpu=cortex_a9")
    command = [zig_path(), "cc", *target, *WARNINGS, "-c", "cotune_infer.c", "-o", "infer.o"]
    caches = {f"ZIG_{kind}_CACHE_DIR": str(folder / "cache") for kind in ("LOCAL", "GLOBAL")}
    subprocess.run(command, cwd=folder, env=caches, check=True)
    assert (folder / "firmware.bin").read_bytes() in (folder / "infer.o").read_bytes()
