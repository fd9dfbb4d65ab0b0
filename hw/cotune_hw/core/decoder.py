"""What an instruction asks of the pipeline."""

from collections.abc import Sequence

from amaranth import C, Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.coprocessor import Operation
from cotune_hw.core import isa
from cotune_hw.core.extension import Extension
from cotune_hw.core.isa import INSTRUCTION, Kind, Opcode


class Decoder(wiring.Component):
    """Combinational. The other outputs of an illegal instruction mean nothing."""

    instruction: In(INSTRUCTION)
    kind: Out(Kind)
    reads_rs1: Out(1)
    reads_rs2: Out(1)
    writes_rd: Out(1)
    immediate: Out(32)

    def __init__(self, has_slot: bool, extensions: Sequence[Extension]) -> None:
        self._extensions = extensions
        self._has_slot = has_slot
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._classify(m)
        self._find_operands(m)
        for unit in self._extensions:
            with m.If(unit.d_owned):
                m.d.comb += [
                    self.kind.eq(unit.d_kind),
                    self.reads_rs1.eq(unit.d_reads_rs1),
                    self.writes_rd.eq(unit.d_writes_rd),
                ]
        return m

    def _classify(self, m: Module) -> None:
        funct3, funct7 = self.instruction.funct3, self.instruction.funct7

        def accept(kind: Kind, condition: object = 1) -> None:
            with m.If(condition):
                m.d.comb += self.kind.eq(kind)

        m.d.comb += self.kind.eq(Kind.ILLEGAL)
        with m.Switch(self.instruction.opcode):
            with m.Case(Opcode.OP):
                accept(Kind.ALU, (funct7 == 0) | (funct7 == 0x20) & funct3.matches(0, 5))
                accept(Kind.MULTIPLY, (funct7 == 1) & ~funct3[2])
                accept(Kind.DIVIDE, (funct7 == 1) & funct3[2])
            with m.Case(Opcode.OP_IMM):
                is_shift = funct3[:2] == 1
                accept(Kind.ALU, ~is_shift | (funct7 == 0) | (funct7 == 0x20) & funct3[2])
            with m.Case(Opcode.LOAD):
                accept(Kind.LOAD, (funct3 != 3) & (funct3 < 6))
            with m.Case(Opcode.STORE):
                accept(Kind.STORE, funct3 < 3)
            with m.Case(Opcode.BRANCH):
                accept(Kind.BRANCH, funct3[1:] != 1)
            with m.Case(Opcode.LUI, Opcode.AUIPC):
                accept(Kind.CONSTANT)
            with m.Case(Opcode.JAL):
                accept(Kind.JUMP)
            with m.Case(Opcode.JALR):
                accept(Kind.JUMP, funct3 == 0)
            with m.Case(Opcode.MISC_MEM):
                accept(Kind.FENCE, funct3 < 2)
            with m.Case(Opcode.SYSTEM):
                word = self.instruction.as_value()
                accept(Kind.CSR, funct3[:2] != 0)
                accept(Kind.ENVIRONMENT, word.matches(isa.ECALL, isa.EBREAK))
                accept(Kind.RETURN, word == isa.MRET)
                accept(Kind.CONSTANT, word == isa.WFI)  # rd is x0, so it does nothing
            with m.Case(Opcode.COPROCESSOR):
                offered = (funct3 <= Operation.HALT) & (self.instruction.rd == 0)
                served = (funct3 != Operation.COMMAND) | self._has_slot
                accept(Kind.COPROCESSOR, offered & served)

    def _find_operands(self, m: Module) -> None:
        word = self.instruction.as_value()
        reads_both = [self.reads_rs1.eq(1), self.reads_rs2.eq(1)]

        def immediate(*fields: object) -> object:
            low = Cat(*fields)
            sign = Mux(word[31], (1 << 32) - (1 << len(low)), 0)
            return self.immediate.eq(sign | low)

        m.d.comb += immediate(word[20:31])
        with m.Switch(self.instruction.opcode):
            with m.Case(Opcode.OP):
                m.d.comb += [*reads_both, self.writes_rd.eq(1)]
            with m.Case(Opcode.OP_IMM, Opcode.LOAD, Opcode.JALR, Opcode.SYSTEM):
                m.d.comb += [self.reads_rs1.eq(1), self.writes_rd.eq(1)]
            with m.Case(Opcode.STORE):
                m.d.comb += [*reads_both, immediate(word[7:12], word[25:31])]
            with m.Case(Opcode.BRANCH):
                m.d.comb += [*reads_both, immediate(C(0, 1), word[8:12], word[25:31], word[7])]
            with m.Case(Opcode.LUI, Opcode.AUIPC):
                m.d.comb += [self.writes_rd.eq(1), self.immediate.eq(word & 0xFFFFF000)]
            with m.Case(Opcode.JAL):
                m.d.comb += self.writes_rd.eq(1)
                m.d.comb += immediate(C(0, 1), word[21:31], word[20], word[12:20])
            with m.Case(Opcode.COPROCESSOR):
                m.d.comb += reads_both
            if self._extensions:
                with m.Case(Opcode.STORE_FP):
                    m.d.comb += immediate(word[7:12], word[25:31])
