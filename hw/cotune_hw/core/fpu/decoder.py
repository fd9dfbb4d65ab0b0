"""What an F instruction asks of the unit."""

from enum import IntEnum

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.core.isa import INSTRUCTION, Kind, Opcode


class Operation(IntEnum):
    """Those from ADD on go through the multiply-add pipeline."""

    NONE = 0
    MEMORY = 1
    SIGN = 2
    MIN_MAX = 3
    COMPARE = 4
    INSPECT = 5  # fmv.x.w and fclass
    MOVE_IN = 6
    TO_INTEGER = 7
    ADD = 8
    MULTIPLY = 9
    FUSED = 10
    FROM_INTEGER = 11
    DIVIDE = 12
    ROOT = 13


REGISTER_USE = data.StructLayout({"fs1": 1, "fs2": 1, "fs3": 1, "fd": 1, "rs1": 1, "rd": 1})

# funct7, the patterns that rs2 and funct3 must match, the operation and the registers it uses.
# Rounding modes are checked later, with the dynamic one.
OP_FP: tuple[tuple[str, str, tuple[str, ...], Operation, str], ...] = (
    ("0000-00", "-----", ("---",), Operation.ADD, "fs1 fs2 fd"),
    ("0001000", "-----", ("---",), Operation.MULTIPLY, "fs1 fs2 fd"),
    ("0001100", "-----", ("---",), Operation.DIVIDE, "fs1 fs2 fd"),
    ("0101100", "00000", ("---",), Operation.ROOT, "fs1 fd"),
    ("0010000", "-----", ("00-", "010"), Operation.SIGN, "fs1 fs2 fd"),
    ("0010100", "-----", ("00-",), Operation.MIN_MAX, "fs1 fs2 fd"),
    ("1010000", "-----", ("00-", "010"), Operation.COMPARE, "fs1 fs2 rd"),
    ("1100000", "0000-", ("---",), Operation.TO_INTEGER, "fs1 rd"),
    ("1101000", "0000-", ("---",), Operation.FROM_INTEGER, "rs1 fd"),
    ("1110000", "00000", ("00-",), Operation.INSPECT, "fs1 rd"),
    ("1111000", "00000", ("000",), Operation.MOVE_IN, "rs1 fd"),
)


class FloatDecoder(wiring.Component):
    """Combinational. For an opcode of another unit, `operation` is NONE and no register is used."""

    instruction: In(INSTRUCTION)
    owned: Out(1)
    kind: Out(Kind)
    operation: Out(Operation)
    uses: Out(REGISTER_USE)

    table = OP_FP

    def elaborate(self, platform: object) -> Module:
        m = Module()
        funct3, funct7 = self.instruction.funct3, self.instruction.funct7

        def accept(legal: object, kind: Kind, operation: Operation, registers: str) -> None:
            m.d.comb += self.uses.eq(REGISTER_USE.const(dict.fromkeys(registers.split(), 1)))
            with m.If(legal):
                m.d.comb += [self.kind.eq(kind), self.operation.eq(operation)]

        m.d.comb += [self.owned.eq(1), self.kind.eq(Kind.ILLEGAL)]
        with m.Switch(self.instruction.opcode):
            with m.Case(Opcode.LOAD_FP):
                accept(funct3 == 2, Kind.LOAD, Operation.MEMORY, "rs1 fd")
            with m.Case(Opcode.STORE_FP):
                accept(funct3 == 2, Kind.STORE, Operation.MEMORY, "rs1 fs2")
            with m.Case(Opcode.MADD, Opcode.MSUB, Opcode.NMSUB, Opcode.NMADD):
                accept(funct7[:2] == 0, Kind.EXTENSION, Operation.FUSED, "fs1 fs2 fs3 fd")
            with m.Case(Opcode.OP_FP), m.Switch(funct7):
                for pattern, rs2, funct3s, operation, registers in self.table:
                    with m.Case(pattern):
                        legal = self.instruction.rs2.matches(rs2) & funct3.matches(*funct3s)
                        accept(legal, Kind.EXTENSION, operation, registers)
            with m.Default():
                m.d.comb += self.owned.eq(0)
        return m
