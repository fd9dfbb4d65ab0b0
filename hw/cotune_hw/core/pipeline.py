"""The pipeline that joins the core's units.

Signals carry their stage as a prefix:

    a_  choose the next address
    f_  read the instruction cache
    d_  decode, read registers, take bypassed results, predict branches
    x_  execute; branches and traps are settled, so what leaves this stage has retired
    m_  read or write the data cache, sum a product, write the result
"""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.bus import MEMORY_PORT, MemoryPort
from cotune_hw.coprocessor import COMMAND, Operation
from cotune_hw.core.arithmetic import Alu, Divider, Multiplier
from cotune_hw.core.config import CoreConfig
from cotune_hw.core.csr import CsrFile
from cotune_hw.core.decoder import Decoder
from cotune_hw.core.extension import Extension
from cotune_hw.core.fetch import Fetch
from cotune_hw.core.isa import INSTRUCTION, Cause, Kind, Opcode
from cotune_hw.core.load_store import LoadStoreUnit
from cotune_hw.core.ram import lut_ram, read_now, write_when


class Core(wiring.Component):
    """An in-order RISC-V core that runs up to one instruction a cycle, from `entry` after reset.

    A load or a product can be used two cycles after it starts, and other results after one.
    Backward branches are predicted taken; a wrong prediction or a `jalr` costs two cycles.
    It waits for as long as `command` or `mark` is not ready. Once `halted`, its buses are quiet.
    Reset empties the caches and leaves the registers as they were.
    """

    def __init__(self, config: CoreConfig, has_slot: bool, port: MemoryPort = MEMORY_PORT) -> None:
        self._config, self._has_slot, self._port = config, has_slot, port
        self.extensions: list[Extension] = config.build_units(port)
        super().__init__(
            {
                "entry": In(32),
                "instruction_bus": Out(port.read),
                "data_read": Out(port.read),
                "data_write": Out(port.write),
                "command": Out(stream.Signature(COMMAND)),
                "slot_busy": In(1),
                "mark": Out(stream.Signature(0)),
                "halted": Out(1),
                "exit_code": Out(32),  # while `halted`
                "program_counter": Out(32),  # of the last instruction to reach the execute stage
                "instructions": Out(64),
            }
        )

    def elaborate(self, platform: object) -> Module:
        return _Pipeline(self, self._config, self._has_slot, self._port).build()


class _Pipeline:
    """The signals that stages share, and a method for each part of the logic."""

    def __init__(self, ports: Core, config: CoreConfig, has_slot: bool, bus: MemoryPort) -> None:
        self.ports = ports
        self.m = m = Module()
        self.extensions = ports.extensions
        fetch = next((unit.fetch for unit in self.extensions if unit.fetch), None)
        port_bits = max((unit.port_bits for unit in self.extensions), default=32)
        m.submodules.fetch = self.fetch = fetch or Fetch(config, bus)
        m.submodules.decoder = self.decoder = Decoder(has_slot, self.extensions)
        m.submodules.registers = self.registers = lut_ram(32, 32)
        m.submodules.alu = self.alu = Alu()
        m.submodules.multiplier = self.multiplier = Multiplier()
        m.submodules.divider = self.divider = Divider()
        m.submodules.csrs = self.csrs = CsrFile(self.extensions)
        m.submodules.memory = self.memory = LoadStoreUnit(config, bus, port_bits)

        self.d_issue = Signal()

        self.x_kind = Signal(Kind)
        self.x_instruction = Signal(INSTRUCTION, reset_less=True)
        self.x_pc = ports.program_counter
        self.x_rd = Signal(5)  # x0 if nothing is written
        self.x_a = Signal(32, reset_less=True)  # rs1, or zero
        self.x_b = Signal(32, reset_less=True)  # rs2, an immediate, or a result known at decode
        # Added to `x_a` for an address. For a branch, the way that was not predicted.
        self.x_offset = Signal(32, reset_less=True)
        self.x_alternate = Signal(reset_less=True)
        self.x_predicted = Signal(reset_less=True)
        self.x_address = Signal(32)
        self.x_result = Signal(32)
        self.x_unfinished = Signal()
        self.x_hold = Signal()
        self.x_trap = Signal()

        self.m_rd = Signal(5)
        self.m_result = Signal(32)

    def build(self) -> Module:
        m, ports = self.m, self.ports
        wiring.connect(m, self.fetch.bus, wiring.flipped(ports.instruction_bus))
        wiring.connect(m, self.memory.read_bus, wiring.flipped(ports.data_read))
        wiring.connect(m, self.memory.write_bus, wiring.flipped(ports.data_write))
        m.d.comb += [
            self.fetch.entry.eq(ports.entry),
            ports.instructions.eq(self.csrs.instructions),
        ]
        self._decode()
        self._execute()
        self._synchronise()
        self._redirect()
        self._write_back()
        for unit in self.extensions:
            self._plug_in(unit)
        return m

    def _x_is(self, *kinds: Kind) -> Value:
        return self.x_kind.matches(*kinds)

    def _read_register(self, number: Value, used: Value, otherwise: Value) -> Value:
        """The newest value of a register, whichever stage holds it."""
        live = used & (number != 0)
        settled = Mux(live, read_now(self.m, self.registers, number), Mux(used, 0, otherwise))
        older = Mux(live & (number == self.m_rd), self.m_result, settled)
        return Mux(live & (number == self.x_rd), self.x_result, older)

    def _decode(self) -> None:
        m, fetch, decoder = self.m, self.fetch, self.decoder
        d_instruction, d_immediate = decoder.instruction, decoder.immediate
        opcode, rs1, rs2 = d_instruction.opcode, d_instruction.rs1, d_instruction.rs2
        d_branch, d_jal = opcode == Opcode.BRANCH, opcode == Opcode.JAL
        d_next_pc = (fetch.d_pc + 4)[:32]

        x_late = self._x_is(Kind.LOAD, Kind.MULTIPLY) & (self.x_rd != 0)
        d_needs_x = decoder.reads_rs1 & (rs1 == self.x_rd) | decoder.reads_rs2 & (rs2 == self.x_rd)
        d_hazards = Cat(x_late & d_needs_x, *(unit.d_blocked for unit in self.extensions))
        d_blocked = fetch.d_valid & d_hazards.any()
        m.d.comb += [
            d_instruction.eq(fetch.d_instruction),
            fetch.d_hold.eq(self.x_hold | d_blocked),
            fetch.d_target.eq(fetch.d_pc + d_immediate),
            # A misaligned target is left for the execute stage to trap on.
            fetch.d_jump.eq((d_jal | d_branch & d_immediate[31]) & ~d_immediate[1]),
        ]

        d_constant = Mux(
            d_jal | (opcode == Opcode.JALR),
            d_next_pc,
            Mux(opcode == Opcode.AUIPC, fetch.d_target, d_immediate),
        )
        d_other_way = Mux(fetch.d_jump, d_next_pc, fetch.d_target)
        d_issue = self.d_issue
        m.d.comb += d_issue.eq(fetch.d_valid & ~d_blocked & ~fetch.x_redirect)
        with m.If(~self.x_hold):
            m.d.sync += [
                self.x_kind.eq(Mux(d_issue, decoder.kind, Kind.NOTHING)),
                self.x_rd.eq(Mux(d_issue & decoder.writes_rd, d_instruction.rd, 0)),
                self.x_instruction.eq(d_instruction),
                self.x_a.eq(self._read_register(rs1, decoder.reads_rs1, 0)),
                self.x_b.eq(self._read_register(rs2, decoder.reads_rs2, d_constant)),
                self.x_offset.eq(Mux(d_branch | d_jal, d_other_way, d_immediate)),
                self.x_alternate.eq(
                    d_instruction.funct7[5] & ((opcode == Opcode.OP) | (d_instruction.funct3 == 5))
                ),
                self.x_predicted.eq(fetch.d_jump),
            ]
            with m.If(d_issue):
                m.d.sync += self.x_pc.eq(fetch.d_pc)

    def _execute(self) -> None:
        m, memory, funct3 = self.m, self.memory, self.x_instruction.funct3
        alu, multiplier, divider, csrs = self.alu, self.multiplier, self.divider, self.csrs
        m.d.comb += [
            self.x_hold.eq(memory.m_wait | self.x_unfinished),
            self.x_address.eq(self.x_a + self.x_offset),
            alu.funct3.eq(funct3),
            alu.alternate.eq(self.x_alternate),
            alu.a.eq(self.x_a),
            alu.b.eq(self.x_b),
            multiplier.x_start.eq(self._x_is(Kind.MULTIPLY)),
            multiplier.x_funct3.eq(funct3),
            multiplier.x_a.eq(self.x_a),
            multiplier.x_b.eq(self.x_b),
            divider.request.eq(self._x_is(Kind.DIVIDE)),
            divider.funct3.eq(funct3),
            divider.a.eq(self.x_a),
            divider.b.eq(self.x_b),
            divider.taken.eq(~memory.m_wait),
            csrs.request.eq(self._x_is(Kind.CSR)),
            csrs.instruction.eq(self.x_instruction),
            csrs.rs1.eq(self.x_a),
            csrs.finish.eq(~memory.m_wait),
            memory.x_load.eq(self._x_is(Kind.LOAD) & ~self._x_misaligned()),
            memory.x_store.eq(self._x_is(Kind.STORE) & ~self._x_misaligned()),
            memory.x_address.eq(self.x_address),
            memory.x_size.eq(funct3[:2]),
            memory.x_unsigned.eq(funct3[2]),
            memory.x_data.eq(self.x_b),
            self.x_result.eq(self.x_b),
        ]
        with m.Switch(self.x_kind):
            with m.Case(Kind.ALU):
                m.d.comb += self.x_result.eq(alu.result)
            with m.Case(Kind.DIVIDE):
                m.d.comb += [self.x_result.eq(divider.result), self.x_unfinished.eq(~divider.done)]
            with m.Case(Kind.CSR):
                m.d.comb += [self.x_result.eq(csrs.result), self.x_unfinished.eq(~csrs.done)]

    def _x_misaligned(self) -> Value:
        size, low_bits = self.x_instruction.funct3[:2], self.x_a[:2] + self.x_offset[:2]
        return size.any() & low_bits[0] | size[1] & low_bits[1]

    def _synchronise(self) -> None:
        """Fences and coprocessor instructions, which wait for earlier loads and stores."""
        m, ports, memory = self.m, self.ports, self.memory
        funct3 = self.x_instruction.funct3
        m.d.comb += [
            memory.drain.eq(self._x_is(Kind.FENCE, Kind.COPROCESSOR)),
            ports.command.p.funct.eq(self.x_instruction.funct7),
            ports.command.p.rs1.eq(self.x_a),
            ports.command.p.rs2.eq(self.x_b),
            ports.exit_code.eq(self.x_a),
        ]
        unsettled = ~memory.drained
        for unit in self.extensions:
            if unit.busy is not None:
                unsettled |= unit.busy
        with m.If(memory.drain & unsettled):
            m.d.comb += self.x_unfinished.eq(1)
        with m.Elif(self._x_is(Kind.FENCE)):
            m.d.comb += self.fetch.invalidate.eq(funct3[0])
        with m.Elif(self._x_is(Kind.COPROCESSOR)), m.Switch(funct3[:2]):
            with m.Case(Operation.COMMAND):
                m.d.comb += [ports.command.valid.eq(1), self.x_unfinished.eq(~ports.command.ready)]
            with m.Case(Operation.FENCE):
                m.d.comb += [memory.invalidate.eq(1), self.x_unfinished.eq(ports.slot_busy)]
            with m.Case(Operation.MARK):
                m.d.comb += [ports.mark.valid.eq(1), self.x_unfinished.eq(~ports.mark.ready)]
            with m.Case(Operation.HALT):
                m.d.comb += self.x_unfinished.eq(1)
                with m.If(~ports.slot_busy & memory.idle & self.fetch.idle):
                    m.d.sync += ports.halted.eq(1)

    def _redirect(self) -> None:
        """Jumps, wrong predictions and traps."""
        m, csrs = self.m, self.csrs
        word = self.x_instruction.as_value()
        x_leaves = Signal()
        x_target = Signal(32)

        def trap(condition: Value, cause: Value, value: Value) -> None:
            m.d.comb += [self.x_trap.eq(condition), csrs.cause.eq(cause), csrs.trap_value.eq(value)]

        def jump(condition: Value, target: Value) -> None:
            m.d.comb += [x_leaves.eq(condition), x_target.eq(Mux(target[1], csrs.mtvec, target))]
            trap(condition & target[1], Cause.MISALIGNED_JUMP, target)

        m.d.comb += x_target.eq(csrs.mtvec)
        with m.Switch(self.x_kind):
            with m.Case(Kind.BRANCH):
                jump(self.alu.taken != self.x_predicted, self.x_offset)
            with m.Case(Kind.JUMP):
                jump(~self.x_predicted, self.x_address & 0xFFFFFFFE)
            with m.Case(Kind.LOAD):
                trap(self._x_misaligned(), Cause.MISALIGNED_LOAD, self.x_address)
            with m.Case(Kind.STORE):
                trap(self._x_misaligned(), Cause.MISALIGNED_STORE, self.x_address)
            with m.Case(Kind.CSR):
                trap(csrs.illegal, Cause.ILLEGAL_INSTRUCTION, word)
            with m.Case(Kind.ILLEGAL):
                trap(1, Cause.ILLEGAL_INSTRUCTION, word)
            if self.extensions:
                with m.Case(Kind.EXTENSION):
                    refused = Cat(unit.x_active & unit.x_illegal for unit in self.extensions)
                    trap(refused.any(), Cause.ILLEGAL_INSTRUCTION, word)
            with m.Case(Kind.ENVIRONMENT):
                trap(1, Mux(word[20], Cause.BREAKPOINT, Cause.ENVIRONMENT_CALL), 0)
            with m.Case(Kind.RETURN):
                m.d.comb += [x_leaves.eq(1), x_target.eq(csrs.mepc)]
            with m.Case(Kind.FENCE):
                m.d.comb += [x_leaves.eq(self.x_instruction.funct3[0]), x_target.eq(self.x_pc + 4)]

        x_ends = ~self.x_hold
        m.d.comb += [
            self.fetch.x_redirect.eq(x_ends & (x_leaves | self.x_trap)),
            self.fetch.x_target.eq(x_target),
            csrs.trap.eq(x_ends & self.x_trap),
            csrs.trap_pc.eq(self.x_pc),
            csrs.trap_return.eq(x_ends & self._x_is(Kind.RETURN)),
            csrs.retire.eq(x_ends & ~self.x_trap & ~self._x_is(Kind.NOTHING)),
        ]

    def _write_back(self) -> None:
        m, memory = self.m, self.memory
        m_loads = Signal(reset_less=True)
        m_multiplies = Signal(reset_less=True)
        m_early_result = Signal(32, reset_less=True)
        with m.If(~memory.m_wait):
            m.d.sync += [
                self.m_rd.eq(Mux(self.x_unfinished | self.x_trap, 0, self.x_rd)),
                m_loads.eq(self._x_is(Kind.LOAD)),
                m_multiplies.eq(self._x_is(Kind.MULTIPLY)),
                m_early_result.eq(self.x_result),
            ]
        m_computed = Mux(m_multiplies, self.multiplier.m_result, m_early_result)
        m.d.comb += self.m_result.eq(Mux(m_loads, memory.m_data, m_computed))
        # A load that waits writes rubbish until it ends, and nothing reads it meanwhile.
        write_when(m, self.registers, self.m_rd != 0, self.m_rd, self.m_result)

    def _plug_in(self, unit: Extension) -> None:
        m = self.m
        m.submodules[type(unit).__name__] = unit
        m.d.comb += [
            unit.d_instruction.eq(self.fetch.d_instruction),
            unit.d_issue.eq(self.d_issue),
            unit.x_hold.eq(self.x_hold),
            unit.x_instruction.eq(self.x_instruction),
            unit.x_rs1.eq(self.x_a),
            unit.x_retire.eq(self.csrs.retire),
            unit.m_wait.eq(self.memory.m_wait),
            unit.m_result.eq(self.m_result),
        ]
        with m.If(unit.x_active):
            m.d.comb += [
                self.x_unfinished.eq(unit.x_unfinished),
                self.x_result.eq(unit.x_result),
                self.memory.x_data.eq(unit.x_store_data),
            ]
        unit.use_memory(m, self.memory)
