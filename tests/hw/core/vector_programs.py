"""Seeded programs that mix the vector subset into scalar code, and qemu to run them on."""

import shutil
import subprocess

import pytest

from cotune_hw.core.vector.subset import Widths, subset
from cotune_sw.firmware.compiler import compile_program
from tests.hw.core.programs import DATA, assemble, run
from tests.hw.core.random_programs import (
    BASES,
    DUMP,
    POINTER,
    FloatProgram,
    IntegerProgram,
)

needs_qemu = pytest.mark.skipif(
    not shutil.which("qemu-riscv32"), reason="the vector oracle needs qemu-riscv32 (qemu-user)"
)
COMPARED_BYTES = DUMP - DATA + 4096
_REGISTERS = DUMP + 512
_LMULS = {0.25: "mf4", 0.5: "mf2", 1: "m1", 2: "m2", 4: "m4", 8: "m8"}
_WRITE_AND_EXIT = f"""
li a0, 1; li a1, {DATA}; li a2, {COMPARED_BYTES}; li a7, 64; ecall
li a0, 0; li a7, 93; ecall
"""


def on_qemu(text, core, data, folder):
    """What the program leaves at DATA, or None if it meets an illegal instruction."""
    (folder / "data.bin").write_bytes(data.ljust(COMPARED_BYTES, b"\0"))
    source = (
        f".option norelax\n.text\n.globl _start\n_start:\n{text}\n{_WRITE_AND_EXIT}\n"
        '.data\n.incbin "data.bin"\n'
    )
    script = f"""ENTRY(_start)
    SECTIONS {{ . = 0x10000; .text : {{ *(.text*) }} . = {DATA}; .data : {{ KEEP(*(.data*)) }} }}"""
    elf = compile_program({"p.S": source}, core.isa, linker_script=script, include_dirs=[folder])
    (path := folder / "program").write_bytes(elf)
    path.chmod(0o755)
    cpu = f"rv32,v=true,vlen={core.vlen},elen=32,vext_spec=v1.0"
    outcome = subprocess.run(["qemu-riscv32", "-cpu", cpu, path], capture_output=True, cwd=folder)
    assert outcome.returncode in (0, -4), outcome.stderr
    return outcome.stdout or None


class VectorMixin:
    """Each run of vector instructions sets vtype first, since branches may skip other runs."""

    def __init__(self, seed, core):
        super().__init__(seed)
        self.core, self.isa = core, core.isa
        self.used = set()

    def prologue(self):
        lines = [".option arch, +zve32f", *super().prologue(), "vsetvli x1, x0, e8, m8, tu, mu"]
        for group in range(4):
            lines += [
                f"addi {POINTER}, {BASES[1]}, {512 * group}",
                f"vle8.v v{8 * group}, ({POINTER})",
            ]
        # User mode has no mstatus, and its units are on already.
        return [line for line in lines if "mstatus" not in line]

    def epilogue(self):
        lines = ["csrr x2, vl", "csrr x3, vtype", "csrr x4, vlenb", *super().epilogue()]
        lines.append("vsetvli x1, x0, e8, m8, tu, mu")
        for group in range(4):
            lines += [
                f"li {POINTER}, {_REGISTERS + 512 * group}",
                f"vse8.v v{8 * group}, ({POINTER})",
            ]
        return lines

    def makers(self):
        scalar = [it for it in super().makers() if it != self._rare]
        return [*scalar, *[self._vector_run] * (len(scalar) // 2)]

    def _immediate(self):
        """The two programs lie at different addresses."""
        return [line for line in super()._immediate() if "auipc" not in line]

    def _vector_run(self):
        draw = self.random
        sew = draw.choice([32, 32, 32, 16, 8])
        lmul = draw.choice([it for it in _LMULS if sew <= 32 * it])
        vtype = f"e{sew}, {_LMULS[lmul]}, {draw.choice(['ta', 'tu'])}, {draw.choice(['ma', 'mu'])}"
        most = int(self.core.vlen * lmul / sew)
        lines = [
            draw.choice(
                [
                    f"vsetivli {self.target()}, {draw.randrange(32)}, {vtype}",
                    f"vsetvli x1, x0, {vtype}",
                    f"vsetvli x0, x0, {vtype}",
                    f"vsetvli {self.target()}, {self.source()}, {vtype}",
                    *[f"li x1, {draw.randint(1, most + 1)}\nvsetvli {self.target()}, x1, {vtype}"]
                    * 3,
                ]
            )
        ]
        for _ in range(draw.randint(1, 12)):
            encodings = [it for it in subset(self.core.has("f")) if it.operation is not None]
            memory = [it for it in encodings if it.widths is not Widths.WORDS]
            encoding = draw.choice(draw.choice([encodings, memory]) if sew == 32 else memory)
            if instruction := self._instruction(encoding, sew, lmul):
                self.used.add(encoding.name)
                lines.append(instruction)
            if draw.random() < 0.2:
                lines += draw.choice([self._load, self._store])()
        return lines

    def _group(self, size, apart_from=()):
        """Mostly from a few, so that instructions depend on each other."""
        starts = [it for it in range(0, 32, max(int(size), 1)) if it not in apart_from]
        return self.random.choice(starts[: self.random.choice([3, 32])])

    def _instruction(self, encoding, sew, lmul):
        draw, name = self.random, encoding.name
        if encoding.widths is Widths.MEMORY:
            bits = int(name[3:-2])
            size = draw.choice([bits // 8, 8])
            offset, base = self.address(size)[:-1].split("(")
            access = f"{name} v{self._group(lmul * bits / sew)}, ({POINTER})"
            return lmul * bits / sew <= 8 and f"addi {POINTER}, {base}, {offset}\n{access}"
        if encoding.widths is Widths.NARROW:
            if sew == 32 or lmul == 8:
                return None
            source = self._group(2 * lmul)
            target = self._group(lmul, range(source + 1, source + int(2 * lmul)))
            return f"{name} v{target}, v{source}, {draw.randrange(32)}"
        if sew != 32:
            return None
        target = self._group(lmul)
        if encoding.widths is Widths.EXTEND:
            return f"{name} v{target}, v{self._group(lmul / 4, range(target, target + lmul))}"
        unsigned = name.startswith(("vsll", "vsr"))
        last = {
            "v": f"v{self._group(lmul)}",
            "x": self.source(),
            "i": str(draw.randrange(32) - 16 * (not unsigned)),
            "f": f"f{draw.randrange(4)}",
        }[name[-1]]
        operands = [last] if "mv." in name else [f"v{self._group(lmul)}", last]
        return f"{name} v{target}, {', '.join(operands[:: -1 if 'macc' in name else 1])}"


class IntegerVectorProgram(VectorMixin, IntegerProgram):
    pass


class FloatVectorProgram(VectorMixin, FloatProgram):
    pass


def trapping(instructions, core):
    """Which of these (set-up, instruction) pairs trap as illegal."""
    handler = "csrr t0, mcause\nsw t0, 0(s0)\ncsrr t0, mepc\naddi t0, t0, 4\ncsrw mepc, t0\nmret"
    lines = [".option arch, +v", "j main", "handler:", handler, "main:"]
    lines += ["la t0, handler", "csrw mtvec, t0", f"li s0, {DATA}", f"li a0, {DATA + 0x20000}"]
    for setup, instruction in instructions:
        lines += [setup, instruction, "addi s0, s0, 4"]
    causes = run(assemble("\n".join(lines), core.isa), core).words(len(instructions))
    assert set(causes) <= {0, 2}
    return [cause == 2 for cause in causes]
