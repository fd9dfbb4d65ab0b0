"""The float32 form of the epilogue's constants and lanes.

The constants are 8-byte words: the `HEADER_WORDS` of a `HEADER`, then a word for each of its
`channels` with the bias in the low half. Channel n goes to lane `n % lanes`, entry `n // lanes`.
"""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.constants import ENTRIES
from cotune_hw.slot.floating.adder import ADD_LATENCY, add
from cotune_hw.slot.floating.number import clamp
from cotune_hw.slot.pipeline import delay, valid_only

HEADER_WORDS = 3
HEADER = data.StructLayout(
    {"low": 32, "high": 32, "sum_low": 32, "sum_high": 32, "channels": 16, "residual": 1}
)
BIAS_WRITE = valid_only(data.StructLayout({"channel": 16, "constants": 32}))


class FloatConstantsParser(wiring.Component):
    """Turns words into `header` and writes of biases, a word a cycle.

    Latency is 1 cycle. After the last word of a set it expects the next header.
    """

    i: In(valid_only(64))
    header: Out(HEADER)
    channel: Out(BIAS_WRITE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word, index = self.i.payload, Signal(16)
        m.d.sync += [
            self.channel.valid.eq(0),
            self.channel.payload.channel.eq(index),
            self.channel.payload.constants.eq(word),
        ]
        with m.If(self.i.valid), m.FSM():
            for place in range(HEADER_WORDS):
                with m.State(place):
                    m.d.sync += [Value.cast(self.header)[64 * place :][:64].eq(word), index.eq(0)]
                    m.next = place + 1
            with m.State(HEADER_WORDS):
                m.d.sync += [self.channel.valid.eq(1), index.eq(index + 1)]
                with m.If(index + 1 == self.header.channels):
                    m.next = 0
        return m


class BiasAdder(wiring.Component):
    """One lane: adds the bias at `entry`, and clamps.

    Takes a sum every cycle and cannot stall. Latency is `LATENCY` cycles.
    """

    LATENCY = 3 + ADD_LATENCY

    header: In(HEADER)
    write: In(BIAS_WRITE)  # its channel is this lane's entry
    entry: In(range(ENTRIES))
    sum: In(32)
    result: Out(32)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.biases = memory = Memory(shape=32, depth=ENTRIES, init=[])
        write, read = memory.write_port(), memory.read_port()
        m.d.comb += [
            write.addr.eq(self.write.payload.channel),
            write.data.eq(self.write.payload.constants),
            write.en.eq(self.write.valid),
            read.addr.eq(self.entry),
        ]
        biased = add(m, delay(m, self.sum, 2), delay(m, read.data))
        m.d.comb += self.result.eq(clamp(m, biased, self.header.low, self.header.high))
        return m


class ResidualAdder(wiring.Component):
    """One lane: adds the residual, and clamps.

    Takes a value every cycle and cannot stall. Latency is `LATENCY` cycles.
    """

    LATENCY = 1 + ADD_LATENCY

    header: In(HEADER)
    value: In(32)
    residual: In(32)
    result: Out(32)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        total = add(m, self.value, self.residual)
        m.d.comb += self.result.eq(clamp(m, total, self.header.sum_low, self.header.sum_high))
        return m
