"""Seeded programs that are dense in hazards, cache conflicts and branches."""

import itertools
import random

import numpy as np

from tests.hw.core import floats
from tests.hw.core.programs import DATA, assemble

# Five areas share the sets of every cache tested, which have at most two ways.
AREA_BYTES = 0x4000
BASES = ["x24", "x25", "x26", "x27", "x28"]
POINTER, COUNTER, LINK = "x29", "x30", "x31"
VALUES = [f"x{number}" for number in range(24)]
DUMP = DATA + len(BASES) * AREA_BYTES
CORNERS = [0, 1, 2, 31, 32, 0x7FFF, 0x8000, 0xFFFF, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
SIZES = {"b": 1, "bu": 1, "h": 2, "hu": 2, "w": 4}
FAR_FUNCTIONS = 3


class IntegerProgram:
    """Ends by storing its registers, so that memory tells whether it ran correctly."""

    isa = "rv32im"

    def __init__(self, seed):
        self.random = random.Random(seed)
        self._labels = (f"label{number}" for number in itertools.count())
        self._recent = VALUES[1:4]
        self._offset = 0

    def image(self, blocks):
        return assemble(self.text(blocks), self.isa, self.data(DUMP - DATA))

    def text(self, blocks):
        lines = self.prologue()
        for _ in range(blocks):
            lines += self.random.choice([self._loop, self._skip, self._call, self._straight])()
        lines += [*self.epilogue(), "j end"]
        for index in range(FAR_FUNCTIONS):  # they evict each other from the instruction cache
            lines += [".balign 8192", f"far{index}:", *self._skip(), *self._skip(), f"jr {LINK}"]
        return "\n".join([*lines, "end:"])

    def data(self, size):
        return self.random.randbytes(size)

    def prologue(self):
        lines = [f"li {register}, {self._constant()}" for register in VALUES[1:]]
        return lines + [f"li {b}, {DATA + i * AREA_BYTES + 2048}" for i, b in enumerate(BASES)]

    def epilogue(self):
        stores = [f"sw {register}, {4 * i}({POINTER})" for i, register in enumerate(VALUES)]
        return [f"li {POINTER}, {DUMP}", *stores]

    def makers(self):
        common = [self._arithmetic, self._immediate, self._load, self._store, self._multiply]
        return [*common * 4, self._divide, self._chase, self._sweep, self._rare]

    def source(self):
        return self.random.choice(self._recent if self.random.random() < 0.6 else VALUES)

    def target(self):
        register = self.random.choice(VALUES)
        self._recent = [*self._recent[1:], register]
        return register

    def address(self, size):
        """Often close to the last one, so that accesses meet in a beat or a line."""
        step = self.random.choice([0, 1, 4, 8, -8, 64, self.random.randrange(4096)])
        self._offset = (self._offset + step) % 4096
        base = self.random.choice(BASES[:1] * 4 + BASES)
        return f"{self._offset // size * size - 2048}({base})"

    def _constant(self):
        return self.random.choice([self.random.getrandbits(32), self.random.choice(CORNERS)])

    def _straight(self):
        makers = self.random.choices(self.makers(), k=self.random.randrange(8))
        return [line for make in makers for line in make()]

    def _skip(self):
        label = next(self._labels)
        branch = self.random.choice(["beq", "bne", "blt", "bge", "bltu", "bgeu"])
        jump = f"{branch} {self.source()}, {self.source()}, {label}"
        return [jump, *self._straight(), f"{label}:"]

    def _loop(self):
        label = next(self._labels)
        body = [*self._straight(), *self.random.choice([self._skip, self._call, list])()]
        start = [f"li {COUNTER}, {self.random.randint(1, 5)}", f"{label}:"]
        return [*start, *body, f"addi {COUNTER}, {COUNTER}, -1", f"bnez {COUNTER}, {label}"]

    def _call(self):
        function = f"far{self.random.randrange(FAR_FUNCTIONS)}"
        return [self.random.choice([f"jal {LINK}, {function}", f"call {LINK}, {function}"])]

    def _three_registers(self, names):
        sources = f"{self.source()}, {self.source()}"
        return [f"{self.random.choice(names.split())} {self.target()}, {sources}"]

    def _arithmetic(self):
        return self._three_registers("add add sub sub xor xor sll slt sltu srl sra or and")

    def _multiply(self):
        return self._three_registers("mul mul mulh mulhsu mulhu")

    def _divide(self):
        return self._three_registers("div divu rem remu")

    def _immediate(self):
        source, target, draw = self.source(), self.target(), self.random
        name = draw.choice(["addi", "slti", "sltiu", "xori", "ori", "andi"])
        choices = [
            f"{name} {target}, {source}, {draw.randint(-2048, 2047)}",
            f"{draw.choice(['slli', 'srli', 'srai'])} {target}, {source}, {draw.randrange(32)}",
            f"{draw.choice(['lui', 'auipc'])} {target}, {draw.getrandbits(20)}",
            f"li {target}, {self._constant()}",
        ]
        return [draw.choice(choices)]

    def _load(self):
        suffix = self.random.choice(list(SIZES))
        return [f"l{suffix} {self.target()}, {self.address(SIZES[suffix])}"]

    def _store(self):
        suffix = self.random.choice("bhw")
        return [f"s{suffix} {self.source()}, {self.address(SIZES[suffix])}"]

    def _chase(self):
        """Uses an address that has only just been loaded."""
        slot, base = self.address(4), self.random.choice(BASES)
        access = self.random.choice([f"lw {self.target()}", f"sw {self.source()}"])
        return [f"sw {base}, {slot}", f"lw {POINTER}, {slot}", f"{access}, 8({POINTER})"]

    def _sweep(self):
        """Stores back to back, which make bursts and fill the write buffer."""
        suffix, base = self.random.choice("bhw"), self.random.choice(BASES)
        stride = SIZES[suffix] * self.random.choice([1, 1, 2, -1, 16])
        start = 4 * self.random.randint(-100, 100)
        offsets = [start + stride * index for index in range(self.random.randint(2, 24))]
        return [f"s{suffix} {self.source()}, {offset}({base})" for offset in offsets]

    def _rare(self):
        scratch = f"csrw mscratch, {self.source()}\ncsrr {self.target()}, mscratch"
        return [self.random.choice(["fence", "fence.i", scratch])]


class FloatProgram(IntegerProgram):
    """Mixes F instructions in, on few registers, so that they wait for and overtake each other."""

    isa = "rv32imf"

    def data(self, size):
        # Moderate numbers, since NaNs would soon hide every difference.
        pool = [floats.number(self.random, self.random.randint(120, 132)) for _ in range(1000)]
        return np.array(self.random.choices(pool, k=size // 4), "<u4").tobytes()

    def prologue(self):
        loads = [f"flw f{number}, {4 * number}({BASES[0]})" for number in range(32)]
        return [*super().prologue(), f"li {POINTER}, 0x2000", f"csrs mstatus, {POINTER}", *loads]

    def epilogue(self):
        stores = [f"fsw f{number}, {128 + 4 * number}({POINTER})" for number in range(32)]
        return ["frcsr x1", *super().epilogue(), *stores]

    def makers(self):
        return [*super().makers(), *[self._float, self._float_memory] * 16, self._status]

    def _float_register(self):
        return f"f{self.random.randrange(self.random.choice([4, 32]))}"

    def _float_memory(self):
        return [f"{self.random.choice(['flw', 'fsw'])} {self._float_register()}, {self.address(4)}"]

    def _float(self):
        draw = self.random
        d, a, b, c = (self._float_register() for _ in range(4))
        mode = draw.choice(["dyn", "rne", "rtz", "rdn", "rup", "rmm"])
        fused = (
            f"{draw.choice(['fmadd', 'fmsub', 'fnmadd', 'fnmsub'])}.s {d}, {a}, {b}, {c}, {mode}"
        )
        plain = f"{draw.choice(['fadd', 'fsub', 'fmul'])}.s {d}, {a}, {b}, {mode}"
        integer = draw.choice(["w", "wu"])
        choices = [
            *[fused, plain] * 4,
            f"fdiv.s {d}, {a}, {b}, {mode}",
            f"fabs.s {d}, {a}\nfsqrt.s {d}, {d}, {mode}",
            f"{draw.choice(['fmin', 'fmax'])}.s {d}, {a}, {b}",
            f"{draw.choice(['fsgnj', 'fsgnjn', 'fsgnjx'])}.s {d}, {a}, {b}",
            f"{draw.choice(['feq', 'flt', 'fle'])}.s {self.target()}, {a}, {b}",
            f"{draw.choice(['fclass.s', 'fmv.x.w'])} {self.target()}, {a}",
            f"fcvt.{integer}.s {self.target()}, {a}, {mode}",
            f"fcvt.s.{integer} {d}, {self.source()}, {mode}",
            f"fmv.w.x {d}, {self.source()}",
        ]
        return [draw.choice(choices)]

    def _status(self):
        record = f"fsflags {POINTER}, x0\nsw {POINTER}, {self.address(4)}"
        return [self.random.choice([record, f"fsrmi {self.random.randrange(5)}"])]
