"""The vector unit against qemu, and its traps."""

import random
import re

import numpy as np
import pytest

from cotune_hw.config import CoreConfig, SocConfig
from cotune_hw.core.vector.subset import subset
from cotune_hw.export import soc_verilog
from tests.hw.core.programs import DATA, FLOAT_VECTOR, STREAMS, VECTOR, assemble, run
from tests.hw.core.random_programs import DUMP
from tests.hw.core.timing import TIMINGS, cycles, repeat
from tests.hw.core.vector_programs import (
    COMPARED_BYTES,
    FloatVectorProgram,
    IntegerVectorProgram,
    needs_qemu,
    on_qemu,
    trapping,
)

OTHER_SIZES = [
    CoreConfig("rv32im_zve32x", vlen=128, lanes=4),
    CoreConfig("rv32im_zve32x", vlen=256, lanes=8),
    CoreConfig("rv32imf_zve32f", vlen=128, lanes=2),
]


def check(core, seed, folder):
    program = (FloatVectorProgram if core.has("f") else IntegerVectorProgram)(seed, core)
    text, data = program.text(600), program.data(DUMP - DATA)
    assert len(program.used) >= len(subset(core.has("f"))) - 2
    expected = np.frombuffer(on_qemu(text, core, data, folder), np.uint8)
    image = assemble(text, core.isa, data)
    for timing in TIMINGS:
        actual = np.frombuffer(run(image, core, timing).memory, np.uint8, COMPARED_BYTES, DATA)
        assert [hex(DATA + offset) for offset in np.flatnonzero(actual != expected)[:8]] == []


@needs_qemu
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("core", [VECTOR, FLOAT_VECTOR], ids=str)
def test_random_programs(core, seed, tmp_path):
    check(core, seed, tmp_path)


@needs_qemu
@pytest.mark.slow
@pytest.mark.parametrize("core", OTHER_SIZES, ids=str)
def test_other_sizes(core, tmp_path):
    for seed in range(100, 104):
        check(core, seed, tmp_path)


def test_what_the_subset_leaves_out_traps():
    words, pairs = "vsetivli x0, 4, e32, m1, ta, ma", "vsetivli x0, 4, e32, m2, ta, ma"
    refused = [
        ("", "vadd.vv v1, v2, v3"),  # vill is set after reset
        (words, "vadd.vv v1, v2, v3, v0.t"),
        (words, "vdiv.vv v1, v2, v3"),
        (words, "vredsum.vs v1, v2, v3"),
        (words, "vlse32.v v1, (a0), x0"),
        (words, "vle32ff.v v1, (a0)"),
        (words, "vle64.v v2, (a0)"),
        (words, "vl1re32.v v1, (a0)"),
        (words, "vsetvl x1, x2, x3"),
        (words, "csrr t1, vstart"),
        (words, "csrw vl, t1"),
        (words, "vnsra.wi v2, v4, 0"),
        (words, "vfadd.vv v1, v2, v3"),
        (words, "flw f1, 0(a0)"),
        (pairs, "vadd.vv v1, v2, v4"),
        (pairs, "vadd.vv v2, v3, v4"),
        (pairs, "vadd.vv v2, v4, v5"),
        (pairs, "vsext.vf4 v2, v3"),
        (pairs, "vse32.v v3, (a0)"),
        ("vsetivli x0, 4, e16, m1, ta, ma", "vadd.vv v1, v2, v3"),
        ("vsetivli x0, 4, e16, m1, ta, ma", "vnsra.wi v3, v2, 0"),
        ("vsetivli x0, 4, e8, m4, ta, ma", "vle32.v v0, (a0)"),
        ("vsetivli x0, 4, e8, m8, ta, ma", "vnsra.wi v0, v0, 0"),
        ("vsetivli x0, 4, e64, m1, ta, ma", "vle8.v v1, (a0)"),
        ("vsetivli x0, 4, e32, mf2, ta, ma", "vle8.v v1, (a0)"),
    ]
    outcome = trapping([*refused, (pairs, "vadd.vv v2, v4, v6")], VECTOR)
    assert outcome == [True] * len(refused) + [False]


def test_a_reserved_rounding_mode_traps():
    words = "vsetivli x0, 4, e32, m1, ta, ma"
    cases = [(f"{words}\nfsrmi {mode}", "vfmul.vv v1, v2, v3") for mode in (4, 5)]
    assert trapping([*cases, ("", "vmul.vv v1, v2, v3")], FLOAT_VECTOR) == [False, True, False]


@pytest.mark.parametrize("core", [VECTOR, FLOAT_VECTOR], ids=str)
def test_the_core_and_the_firmware_check_refuse_the_same_encodings(core):
    draw, encodings = random.Random(0), subset(core.has("f"))
    # Every funct6 in every category, masked or not, on registers that suit any operation.
    words = [
        funct7 << 25 | draw.choice([0, 8]) << 20 | vs1 << 15 | category << 12 | 16 << 7 | 0x57
        for funct7 in range(128)
        for category in range(7)
        for vs1 in (4, 5)
    ]
    allowed = [[it.name for it in encodings if word & it.mask == it.match] for word in words]
    cases = [
        (f"vsetivli x0, 1, e{8 if names == ['vnsra.wi'] else 32}, m1, ta, ma", f".word {word}")
        for word, names in zip(words, allowed, strict=True)
    ]
    assert trapping(cases, core) == [not names for names in allowed]


def test_stopping_the_idle_lanes_clock_changes_nothing():
    image = FloatVectorProgram(7, FLOAT_VECTOR).image(300)
    assert run(image, FLOAT_VECTOR) == run(image, FLOAT_VECTOR, stop_idle_clock=False)


@pytest.mark.parametrize(
    ("core", "length", "body", "each"),
    [
        (VECTOR, 64, "vmacc.vx v8, t0, v4", 16),
        (VECTOR, 4, "vadd.vi v8, v4, 1", 1),
        (VECTOR, 4, "vmacc.vx v8, t0, v4", 5),
        (FLOAT_VECTOR, 4, "vfmacc.vf v8, f0, v4", 7),
        (VECTOR, 64, "vadd.vi v8, v4, 1; .rept 15; nop; .endr", 16),
        (VECTOR, 64, "vle32.v v8, (s0)", 1 + 32),
        (VECTOR, 64, "addi t2, s0, 3; vle8.v v8, (t2)", 2 + 16),
    ],
)
def test_timing(core, length, body, each):
    def total(count):
        setup = f".option arch, +zve32f; li t2, {length}; vsetvli x0, t2, e32, m4, ta, ma"
        return cycles(f"{repeat(count, body)} vse8.v v8, (s0)", core, before=setup)

    assert total(60) - total(20) == 40 * each


@pytest.mark.parametrize("isa", ["rv32im", "rv32imf"])
def test_a_core_without_an_extension_holds_none_of_it(isa):
    verilog = soc_verilog(SocConfig(CoreConfig(isa)))
    assert not re.search("VectorUnit|StreamUnit|unit_clk|x_strobes|d_in_body", verilog)
    assert all(
        name in soc_verilog(SocConfig(core))
        for core, name in ((VECTOR, "VectorUnit"), (STREAMS, "StreamUnit"))
    )
