"""The floating-point unit as the pipeline sees it."""

from amaranth import Cat, Module, Mux, Signal, Value

from cotune_hw.core.extension import CsrField, Extension
from cotune_hw.core.fpu.decoder import REGISTER_USE, FloatDecoder, Operation
from cotune_hw.core.fpu.divider import FloatDivider
from cotune_hw.core.fpu.exact import Selector, ToInteger
from cotune_hw.core.fpu.multiply_add import MultiplyAdd
from cotune_hw.core.fpu.number import FLAGS, INTEGER_EXPONENT, ONE, Rounding
from cotune_hw.core.fpu.registers import FloatRegisters
from cotune_hw.core.isa import Csr, Opcode
from cotune_hw.gates import kept

_SUBSTITUTING = (Operation.DIVIDE, Operation.ROOT, Operation.FROM_INTEGER)


class FloatUnit(Extension):
    """Starts an operation a cycle, and holds back only instructions that depend on one.

    A rounded result can be used five cycles after its instruction starts; a load, move, comparison,
    minimum, maximum or sign change after two. Division, square root and conversion to an integer
    hold the execute stage. Reset clears fcsr and leaves the registers as they were.
    """

    misa = 1 << 5
    mstatus = 1 << 31 | 0b11 << 13  # always on and dirty
    decoder_type = FloatDecoder
    bypasses_loads = True

    def __init__(self) -> None:
        super().__init__()
        self._fflags = Signal(5, name="fflags")
        self._frm = Signal(3, name="frm")
        self.csrs = {
            Csr.FFLAGS: CsrField(self._fflags, Signal(name="write_fflags")),
            Csr.FRM: CsrField(self._frm, Signal(name="write_frm")),
            Csr.FCSR: CsrField(Cat(self._fflags, self._frm), Signal(name="write_fcsr")),
        }
        self._d_uses = Signal(REGISTER_USE, name="d_uses", reset_less=True)
        self.d_is_system = Signal(reset_less=True)
        self._x_operation = Signal(Operation, name="x_operation")
        self._x_writes_fd = Signal(name="x_writes_fd")
        self._x_operands = [Signal(32, name=f"x_fs{n}", reset_less=True) for n in (1, 2, 3)]
        self._x_rounding = Signal(3, name="x_rounding", reset_less=True)
        # These steer the multiplier's operands, so they are decoded a stage early.
        self._x_adds = Signal(name="x_adds", reset_less=True)
        self._x_fused = Signal(name="x_fused", reset_less=True)
        self._x_substitutes = Signal(name="x_substitutes", reset_less=True)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = self._registers = registers = FloatRegisters(self.bypasses_loads)
        m.submodules.multiply_add = multiply_add = MultiplyAdd()
        m.d.comb += [
            self.x_active.eq(~self._x_is(Operation.NONE)),
            self.x_store_data.eq(self._x_operands[1]),
        ]
        self._decode(m, registers, multiply_add)
        self._start_pipelined(m, multiply_add)
        x_flags = self._run_unpipelined(m)
        self._write_back(m, registers, multiply_add)
        self._update_status(m, x_flags, multiply_add)
        return m

    def _x_is(self, *operations: Operation) -> Value:
        return self._x_operation.matches(*operations)

    def _x_is_pipelined(self) -> Value:
        return self._x_operation[-1]

    def _decode(self, m: Module, registers: FloatRegisters, multiply_add: MultiplyAdd) -> None:
        m.submodules.decoder = decoder = self.decoder_type()
        m.submodules.early_decoder = early_decoder = self.decoder_type()
        instruction, uses = self.d_instruction, self._d_uses
        with m.If(~self.d_hold):
            m.d.sync += uses.eq(early_decoder.uses)
            m.d.sync += self.d_is_system.eq(self.f_instruction.opcode == Opcode.SYSTEM)
        sources = [instruction.rs1, instruction.rs2, instruction.funct7[2:]]
        m.d.comb += [
            decoder.instruction.eq(instruction),
            self.d_owned.eq(decoder.owned),
            self.d_kind.eq(decoder.kind),
            early_decoder.instruction.eq(self.f_instruction),
            self.f_reads_rs1.eq(early_decoder.uses.rs1),
            self.d_writes_rd.eq(uses.rd),
            *(port.eq(number) for port, number in zip(registers.numbers, sources, strict=True)),
        ]
        operation, funct3 = kept(m, decoder.operation, "d_operation"), instruction.funct3
        d_rounding = Mux(funct3 == Rounding.DYNAMIC, self._frm, funct3)
        d_rounds = operation[-1] | (operation == Operation.TO_INTEGER)
        d_is_slow = operation.matches(Operation.DIVIDE, Operation.ROOT, Operation.TO_INTEGER)
        with m.If(~self.x_hold):
            m.d.sync += [
                self._x_operation.eq(Mux(self.d_issue, operation, Operation.NONE)),
                self.x_illegal.eq(self.d_issue & d_rounds & (d_rounding > Rounding.NEAREST_AWAY)),
                self.x_unfinished.eq(self.d_issue & d_is_slow),
                self._x_writes_fd.eq(self.d_issue & uses.fd),
            ]
            with m.If(uses.as_value().any()):
                m.d.sync += [
                    self._x_rounding.eq(d_rounding),
                    self._x_adds.eq(operation == Operation.ADD),
                    self._x_fused.eq(operation == Operation.FUSED),
                    self._x_substitutes.eq(operation.matches(*_SUBSTITUTING)),
                ]
                self._take_registers(m)

        # The scoreboard: registers whose results are too early in the pipeline to be bypassed.
        pending = Signal(32)
        starting = multiply_add.start << multiply_add.tag
        ending = multiply_add.almost_done << multiply_add.almost_done_tag
        m.d.sync += pending.eq(pending & ~ending | starting)

        def awaited(number: Value) -> Value:
            in_execute = self._x_writes_fd & (number == self.x_instruction.rd)
            return kept(m, in_execute, "in_execute") | kept(
                m, pending.bit_select(number, 1), "is_pending"
            )

        needed = zip(uses.as_value()[:4], [*sources, instruction.rd], strict=True)
        hazards = Cat(used & awaited(number) for used, number in needed)
        flags_due = multiply_add.busy | self._x_is_pipelined()
        m.d.comb += self.d_blocked.eq(self._must_wait(m, hazards, flags_due))

    def _take_registers(self, m: Module) -> None:
        for operand, value in zip(self._x_operands, self._registers.values, strict=True):
            m.d.sync += operand.eq(value)

    def _must_wait(self, m: Module, hazards: Value, flags_due: Value) -> Value:
        """`hazards` has a bit for each of fs1, fs2, fs3 and fd."""
        # A CSR instruction must see every earlier operation's flags.
        return hazards.any() | self.d_is_system & flags_due

    def _start_pipelined(self, m: Module, multiply_add: MultiplyAdd) -> None:
        m.submodules.divider = divider = FloatDivider()
        fs1, fs2, fs3 = self._x_operands
        instruction = self.x_instruction
        fused, adds = self._x_fused, self._x_adds
        divides = self._x_is(Operation.DIVIDE, Operation.ROOT)
        negate_product = fused & instruction.opcode[3]
        negate_addend = Mux(fused, instruction.opcode[2], instruction.funct7[2])
        m.d.comb += [
            multiply_add.load.eq(self._x_is_pipelined()),
            multiply_add.start.eq(self.x_retire & self._x_is_pipelined()),
            multiply_add.a.eq(fs1 ^ negate_product.shift_left(31)),
            multiply_add.b.eq(Mux(adds, ONE, fs2)),
            multiply_add.c.eq(Mux(adds, fs2, fs3) ^ negate_addend.shift_left(31)),
            multiply_add.add.eq(fused | adds),
            multiply_add.substitute.eq(self._x_substitutes),
            multiply_add.rounding.eq(self._x_rounding),
            multiply_add.tag.eq(instruction.rd),
            divider.request.eq(divides),
            divider.root.eq(instruction.funct7[5]),
            divider.a.eq(fs1),
            divider.b.eq(fs2),
            divider.taken.eq(~self.x_hold),
        ]
        with m.If(divider.done & self.x_unfinished):
            m.d.sync += self.x_unfinished.eq(0)
        with m.If(divides):
            m.d.comb += [
                multiply_add.significand.eq(divider.significand),
                multiply_add.scale.eq(divider.scale),
            ]
        with m.Else():
            negative = self.x_rs1[31] & ~instruction.rs2[0]
            m.d.comb += [
                multiply_add.significand.eq(Mux(negative, -self.x_rs1, self.x_rs1)),
                multiply_add.scale.exponent.eq(INTEGER_EXPONENT),
                multiply_add.scale.sign.eq(negative),
            ]

    def _run_unpipelined(self, m: Module) -> Value:
        """Drives `x_result`, and returns its flags."""
        m.submodules.selector = selector = Selector()
        m.submodules.to_integer = to_integer = ToInteger()
        fs1, fs2, _ = self._x_operands
        x_flags = Signal(FLAGS)
        m.d.comb += [
            selector.operation.eq(self._x_operation),
            selector.funct3.eq(self.x_instruction.funct3),
            selector.a.eq(fs1),
            selector.b.eq(fs2),
            to_integer.request.eq(self._x_is(Operation.TO_INTEGER)),
            to_integer.unsigned.eq(self.x_instruction.rs2[0]),
            to_integer.rounding.eq(self._x_rounding),
            to_integer.a.eq(fs1),
            to_integer.taken.eq(~self.m_wait),
        ]
        with m.If(to_integer.finishing):
            m.d.sync += self.x_unfinished.eq(0)
        with m.If(to_integer.request):
            m.d.comb += [
                self.x_result.eq(to_integer.result),
                x_flags.eq(to_integer.flags),
            ]
        with m.Elif(self._x_is(Operation.MOVE_IN)):
            m.d.comb += self.x_result.eq(self.x_rs1)
        with m.Else():
            m.d.comb += [self.x_result.eq(selector.result), x_flags.invalid.eq(selector.invalid)]
        return x_flags.as_value()

    def _write_back(self, m: Module, registers: FloatRegisters, multiply_add: MultiplyAdd) -> None:
        from_pipeline, from_core = registers.writes
        x_writes = self.x_retire & ~self.x_misaligned & self._x_writes_fd
        with m.If(~self.m_wait):
            m.d.sync += [
                from_core.enable.eq(x_writes & ~self._x_is_pipelined()),
                from_core.number.eq(self.x_instruction.rd),
            ]
        m.d.comb += [
            from_core.value.eq(self.m_result),
            from_pipeline.enable.eq(multiply_add.done),
            from_pipeline.number.eq(multiply_add.done_tag),
            from_pipeline.value.eq(multiply_add.result),
        ]

    def _update_status(self, m: Module, x_flags: Value, multiply_add: MultiplyAdd) -> None:
        flags = self._fflags | Mux(self.x_retire, x_flags, 0)
        with m.If(multiply_add.done):
            m.d.sync += self._fflags.eq(flags | multiply_add.flags.as_value())
        with m.Elif(self.x_active):
            m.d.sync += self._fflags.eq(flags)
        for field in self.csrs.values():
            with m.If(field.write):
                m.d.sync += field.value.eq(self.csr_data)
