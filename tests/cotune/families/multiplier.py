"""A family for any function of two int8 tensors: it looks each pair of values up in memory."""

from dataclasses import dataclass

import numpy as np
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring

from cotune.plugin import (
    SLOT,
    CommandList,
    Family,
    Operand,
    Reader,
    Resources,
    Unsupported,
    Writer,
    request_run,
)

SOURCES, TABLE, RUN = range(3)


class Multiplier(wiring.Component):
    def __init__(self):
        super().__init__(SLOT)

    def elaborate(self, platform):
        m = Module()
        m.submodules.reader = reader = Reader()
        m.submodules.writer = writer = Writer()
        wiring.connect(m, reader.bus, wiring.flipped(self.read))
        wiring.connect(m, writer.bus, wiring.flipped(self.write))
        first, second, table, target, left = (Signal(32) for _ in range(5))
        values, command = [Signal(8) for _ in range(3)], self.command.payload
        m.d.comb += [*request_run(writer.region.payload, target, 1), writer.i.payload.count.eq(1)]
        m.d.comb += writer.i.payload.data.eq(values[2])
        with m.FSM() as fsm:
            with m.State("idle"), m.If(self.command.valid), m.Switch(command.funct):
                for funct, fields in {
                    SOURCES: (first, second),
                    TABLE: (table,),
                    RUN: (target, left),
                }.items():
                    with m.Case(funct):
                        m.d.sync += Cat(fields).eq(Cat(command.rs1, command.rs2))
                        m.next = "ask0" if funct == RUN else "idle"
            for index, address in enumerate((first, second, table + Cat(values[1], values[0]))):
                with m.State(f"ask{index}"):
                    m.d.comb += [
                        *request_run(reader.region.payload, address, 1),
                        reader.region.valid.eq(1),
                    ]
                    with m.If(reader.region.ready):
                        m.next = f"take{index}"
                with m.State(f"take{index}"), m.If(reader.o.available):
                    m.d.comb += reader.o.take.eq(1)
                    m.d.sync += values[index].eq(reader.o.data)
                    m.next = f"ask{index + 1}" if index < 2 else "give"
            with m.State("give"):
                m.d.comb += writer.i.valid.eq(1)
                m.next = "write"
            with m.State("write"):
                m.d.comb += writer.region.valid.eq(1)
                with m.If(writer.region.ready):
                    m.d.sync += [it.eq(it + 1) for it in (first, second, target)] + [
                        left.eq(left - 1)
                    ]
                    m.next = "ask0"
                    with m.If(left == 1):
                        m.next = "flush"
            with m.State("flush"):
                m.d.comb += self.step_done.valid.eq(writer.idle)
                with m.If(self.step_done.valid & self.step_done.ready):
                    m.next = "idle"
        m.d.comb += [self.command.ready.eq(fsm.ongoing("idle")), self.busy.eq(~self.command.ready)]
        return m


@dataclass(frozen=True)
class MultiplierDesign:
    def __str__(self):
        return "multiplier:1"

    def build(self):
        return Multiplier()


class MultiplierFamily(Family):
    name = "multiplier"

    def takes(self, step):
        return [layer.operator.type for layer in step.layers] == ["multiply"]

    def designs(self, steps, dtype, fpga_family, parameters=""):
        return [MultiplierDesign()]

    def commands(self, design, step, schedule):
        if [it.dtype for it in step.inputs] != ["int8", "int8"]:
            raise Unsupported("it takes two int8 tensors")
        every = np.arange(256).astype(np.int8)
        table = step.head.operator.each_value(*np.meshgrid(every, every, indexing="ij"))
        commands = CommandList()
        commands.issue(SOURCES, Operand(0, "input0"), Operand(0, "input1"))
        commands.issue(TABLE, Operand(0, "constants"))
        commands.issue(RUN, Operand(0, "output"), step.output.instance_bytes)
        return commands, table.tobytes()

    def resources(self, design, fpga_family):
        return Resources(lut=2000, ff=1000)
