"""The command queue of the built-in accelerators, and their shared command encoding.

A command below `FIRST_ACTION` sets 64 bits of the accelerator's registers, from rs1 and then rs2.
The others are actions. Each acts on the registers as they are when it leaves the queue, so the
core can set up later tiles and layers while earlier ones still run.
"""

from typing import Any

from amaranth import Cat, Module, Value
from amaranth.lib import data, enum, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.coprocessor import COMMAND
from cotune_hw.slot.pipeline import Queue

FIRST_ACTION = 64
REGISTER_BITS = 64
QUEUE_DEPTH = 512


class Action(enum.IntEnum, shape=7):  # type: ignore[call-arg]
    """The three phases of an output tile."""

    RESET = 64  # starts a tile; first loads rs2 bytes of epilogue constants from rs1, if any
    UPDATE = 65  # adds the products of the input at rs1 and the weights at rs2 to the tile
    FINALIZE = 66  # passes the tile through the epilogue to rs1; rs2 is an add's other operand


class CommandQueue(wiring.Component):
    """Queues commands, applies those that set registers, and offers the actions in order.

    Latency is 2 cycles, at one command a cycle. It stalls the core only when the queue is full.
    """

    def __init__(self, registers: data.StructLayout) -> None:
        super().__init__(
            {
                "command": In(stream.Signature(COMMAND)),
                "action": Out(stream.Signature(COMMAND)),
                "registers": Out(registers),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = Queue(COMMAND, QUEUE_DEPTH)
        wiring.connect(m, wiring.flipped(self.command), queue.i)
        command = queue.o.payload
        is_action = command.funct >= FIRST_ACTION
        m.d.comb += [
            self.action.payload.eq(command),
            self.action.valid.eq(queue.o.valid & is_action),
            queue.o.ready.eq(~is_action | self.action.ready),
            self.busy.eq(queue.level != 0),
        ]
        bits = Value.cast(self.registers)
        for index, start in enumerate(range(0, len(bits), REGISTER_BITS)):
            with m.If(queue.o.valid & (command.funct == index)):
                m.d.sync += bits[start : start + REGISTER_BITS].eq(Cat(command.rs1, command.rs2))
        return m
