"""Control and status registers: machine-mode traps and the counters."""

import functools
import operator
from collections.abc import Sequence

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.core.extension import Extension
from cotune_hw.core.isa import INSTRUCTION, Cause, Csr

MACHINE_MODE = 0b11 << 11  # mstatus.MPP, as there is no other mode
RV32IM = 1 << 30 | 1 << 8 | 1 << 12


class CsrFile(wiring.Component):
    """An access takes two cycles: the first reads, and raises `done` until `finish`."""

    request: In(1)
    instruction: In(INSTRUCTION)
    rs1: In(32)
    done: Out(1)
    illegal: Out(1)  # with `done`
    result: Out(32)  # with `done`
    finish: In(1)

    trap: In(1)
    cause: In(Cause)
    trap_pc: In(32)
    trap_value: In(32)
    trap_return: In(1)
    mtvec: Out(32)
    mepc: Out(32)

    retire: In(1)
    instructions: Out(64)

    def __init__(self, extensions: Sequence[Extension]) -> None:
        self._extensions = extensions
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        cycles = Signal(64)
        m.d.sync += cycles.eq(cycles + 1)
        with m.If(self.retire):
            m.d.sync += self.instructions.eq(self.instructions + 1)

        mscratch = Signal(32, reset_less=True)
        mcause = Signal(4)
        mtval = Signal(32, reset_less=True)
        mie = Signal()
        mpie = Signal()
        units = self._extensions
        added = {number: field for unit in units for number, field in unit.csrs.items()}
        fixed_status = functools.reduce(operator.or_, (it.mstatus for it in units), MACHINE_MODE)
        readable: dict[tuple[Csr, ...], Value] = {
            **{(number,): field.value for number, field in added.items()},
            (Csr.MSTATUS,): Cat(C(0, 3), mie, C(0, 3), mpie) | fixed_status,
            (Csr.MISA,): RV32IM + sum(unit.misa for unit in units),
            (Csr.MTVEC,): self.mtvec,
            (Csr.MSCRATCH,): mscratch,
            (Csr.MEPC,): self.mepc,
            (Csr.MCAUSE,): mcause,
            (Csr.MTVAL,): mtval,
            (Csr.CYCLE, Csr.MCYCLE): cycles[:32],
            (Csr.CYCLEH, Csr.MCYCLEH): cycles[32:],
            (Csr.INSTRET, Csr.MINSTRET): self.instructions[:32],
            (Csr.INSTRETH, Csr.MINSTRETH): self.instructions[32:],
            (Csr.MIE, Csr.MIP, Csr.MVENDORID, Csr.MARCHID, Csr.MIMPID, Csr.MHARTID): 0,
        }
        number = self.instruction.as_value()[20:]
        writes = (self.instruction.funct3[:2] == 1) | (self.instruction.rs1 != 0)
        with m.If(self.request & ~self.done):
            m.d.sync += [self.done.eq(1), self.illegal.eq(writes & (number[10:] == 0b11))]
            with m.Switch(number):
                for numbers, value in readable.items():
                    with m.Case(*numbers):
                        m.d.sync += self.result.eq(value)
                with m.Default():
                    m.d.sync += self.illegal.eq(1)

        written = self._written_value()
        m.d.comb += [unit.csr_data.eq(written) for unit in units]
        with m.If(self.done & self.finish):
            m.d.sync += [self.done.eq(0), self.illegal.eq(0)]
            with m.Switch(number):
                for csr, field in added.items():
                    with m.Case(csr):
                        m.d.comb += field.write.eq(1)
                with m.Case(Csr.MSTATUS):
                    m.d.sync += [mie.eq(written[3]), mpie.eq(written[7])]
                for csr, register in ((Csr.MTVEC, self.mtvec), (Csr.MEPC, self.mepc)):
                    with m.Case(csr):
                        m.d.sync += register.eq(written & 0xFFFFFFFC)
                for csr, register in (
                    (Csr.MSCRATCH, mscratch),
                    (Csr.MCAUSE, mcause),
                    (Csr.MTVAL, mtval),
                ):
                    with m.Case(csr):
                        m.d.sync += register.eq(written)

        with m.If(self.trap):
            m.d.sync += [
                self.mepc.eq(self.trap_pc),
                mcause.eq(self.cause),
                mtval.eq(self.trap_value),
                mpie.eq(mie),
                mie.eq(0),
            ]
        with m.If(self.trap_return):
            m.d.sync += [mie.eq(mpie), mpie.eq(1)]
        return m

    def _written_value(self) -> Value:
        funct3 = self.instruction.funct3
        operand = Mux(funct3[2], self.instruction.rs1, self.rs1)
        changed = Mux(funct3[0], self.result & ~operand, self.result | operand)
        return Mux(funct3[1], changed, operand)
