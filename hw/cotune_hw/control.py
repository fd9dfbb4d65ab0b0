"""The host's view of the system: its registers, and the start and end of a run."""

import enum

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

PREFIX = "s_axi_"
ADDRESS_BITS = 12
IDENTITY = 0x434F5401  # "COT", then the version of the registers and of the log's records


class Register(enum.IntEnum):
    """Byte offsets of the 32-bit registers."""

    IDENTITY = 0x00
    RUN = 0x04  # 1 resets the system and starts it, unless it is busy; 0 stops it
    ENTRY = 0x08
    LOG_ADDRESS = 0x0C
    STATUS = 0x10
    EXIT_CODE = 0x14
    CYCLES_LOW = 0x18
    CYCLES_HIGH = 0x1C
    INSTRUCTIONS_LOW = 0x20
    INSTRUCTIONS_HIGH = 0x24
    PROGRAM_COUNTER = 0x28
    STEPS_DONE = 0x2C


class Status(enum.IntFlag):
    """Bits of `Register.STATUS`. A run that the host stopped has none."""

    BUSY = 1
    HALTED = 2
    BUS_ERROR = 4


CONTROL_PINS = {
    f"{PREFIX}{name}": member
    for name, member in {
        "araddr": In(ADDRESS_BITS),
        "arvalid": In(1),
        "arready": Out(1),
        "rdata": Out(32),
        "rresp": Out(2),
        "rvalid": Out(1),
        "rready": In(1),
        "awaddr": In(ADDRESS_BITS),
        "awvalid": In(1),
        "awready": Out(1),
        "wdata": In(32),
        "wstrb": In(4),
        "wvalid": In(1),
        "wready": Out(1),
        "bresp": Out(2),
        "bvalid": Out(1),
        "bready": In(1),
    }.items()
}


class Control(wiring.Component):
    """An AXI-Lite slave that starts, stops and reports on a run.

    Every address answers OKAY within two cycles, one access at a time each way. Those with no
    register read as 0 and ignore writes. Writes are whole words, as AXI-Lite allows.

    `reset` is high from power-on to the first run, and for two cycles before each later one.
    `running` is high from then until the cycle in which the core has halted, or until a bus error
    or the host's stop. The run stays busy until `bus_busy` falls, and then `done` rises.
    """

    def __init__(self) -> None:
        super().__init__(
            CONTROL_PINS
            | {
                "entry": Out(32),
                "log_address": Out(32),
                "reset": Out(1, init=1),
                "running": Out(1),
                "done": Out(1),
                "halted": In(1),
                "bus_error": In(1),
                "bus_busy": In(1),
                "exit_code": In(32),
                "cycles": In(64),
                "instructions": In(64),
                "program_counter": In(32),
                "steps_done": In(32),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        start, stop = self._accept_writes(m)
        status = self._sequence_run(m, start, stop)

        # A stopped core is only cut off from memory, so it may still move.
        instructions = Signal(64)
        program_counter = Signal(32)
        with m.If(self.running | (status & Status.HALTED).any()):
            m.d.sync += instructions.eq(self.instructions)
            m.d.sync += program_counter.eq(self.program_counter)

        self._answer_reads(
            m,
            {
                Register.IDENTITY: IDENTITY,
                Register.RUN: self.running,
                Register.ENTRY: self.entry,
                Register.LOG_ADDRESS: self.log_address,
                Register.STATUS: status,
                Register.EXIT_CODE: self.exit_code,
                Register.CYCLES_LOW: self.cycles[:32],
                Register.CYCLES_HIGH: self.cycles[32:],
                Register.INSTRUCTIONS_LOW: instructions[:32],
                Register.INSTRUCTIONS_HIGH: instructions[32:],
                Register.PROGRAM_COUNTER: program_counter,
                Register.STEPS_DONE: self.steps_done,
            },
        )
        return m

    def _accept_writes(self, m: Module) -> tuple[Signal, Signal]:
        start, stop, accept = Signal(), Signal(), Signal()
        m.d.comb += [self.s_axi_awready.eq(accept), self.s_axi_wready.eq(accept)]
        m.d.sync += accept.eq(self.s_axi_awvalid & self.s_axi_wvalid & ~self.s_axi_bvalid & ~accept)
        with m.If(self.s_axi_bready):
            m.d.sync += self.s_axi_bvalid.eq(0)
        with m.If(accept):
            m.d.sync += self.s_axi_bvalid.eq(1)
            with m.Switch(self.s_axi_awaddr[2:]):
                with m.Case(Register.RUN // 4):
                    m.d.comb += [start.eq(self.s_axi_wdata[0]), stop.eq(~self.s_axi_wdata[0])]
                with m.Case(Register.ENTRY // 4):
                    m.d.sync += self.entry.eq(self.s_axi_wdata)
                with m.Case(Register.LOG_ADDRESS // 4):
                    m.d.sync += self.log_address.eq(self.s_axi_wdata)
        return start, stop

    def _sequence_run(self, m: Module, start: Signal, stop: Signal) -> Value:
        halted, bus_error = Signal(), Signal()
        with m.If(self.bus_error):
            m.d.sync += bus_error.eq(1)
        with m.FSM() as fsm:
            with m.State("idle"), m.If(start):
                m.d.sync += [self.reset.eq(1), self.done.eq(0), halted.eq(0), bus_error.eq(0)]
                m.next = "resetting"
            with m.State("resetting"):
                m.next = "releasing"
            with m.State("releasing"):
                m.d.sync += self.reset.eq(0)
                m.next = "running"
            with m.State("running"):
                m.d.comb += self.running.eq(~self.halted)
                m.d.sync += halted.eq(self.halted)
                with m.If(self.halted | bus_error | stop):
                    m.next = "draining"
            with m.State("draining"), m.If(~self.bus_busy):
                m.d.sync += self.done.eq(1)
                m.next = "idle"
        flags = {
            Status.BUSY: ~fsm.ongoing("idle"),
            Status.HALTED: halted,
            Status.BUS_ERROR: bus_error,
        }
        return Cat(flags[flag] for flag in Status)

    def _answer_reads(self, m: Module, registers: dict[Register, Value | int]) -> None:
        m.d.comb += self.s_axi_arready.eq(~self.s_axi_rvalid)
        with m.If(self.s_axi_rready):
            m.d.sync += self.s_axi_rvalid.eq(0)
        with m.If(self.s_axi_arvalid & self.s_axi_arready):
            m.d.sync += [self.s_axi_rvalid.eq(1), self.s_axi_rdata.eq(0)]
            with m.Switch(self.s_axi_araddr[2:]):
                for register, value in registers.items():
                    with m.Case(register // 4):
                        m.d.sync += self.s_axi_rdata.eq(value)
