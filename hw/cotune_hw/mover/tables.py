"""Tables that a run fills: plain ones, and one that is searched."""

from typing import Any

from amaranth import Cat, Const, Module, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.mover.registers import TABLE_ENTRIES
from cotune_hw.slot.pipeline import delay

ENTRY = data.StructLayout(
    {"index": 8, "value": 32, "bytes": 1, "first": 1, "second": 1, "thresholds": 1}
)


def look_up(m: Module, entry: Any, table: str, bits: int, index: Value) -> Value:
    """What a copy of that table holds at `index`, a cycle later."""
    memory = Memory(shape=bits, depth=TABLE_ENTRIES, init=[])
    m.submodules += memory
    write, read = memory.write_port(), memory.read_port()
    m.d.comb += [write.addr.eq(entry.index), write.data.eq(entry.value), write.en.eq(entry[table])]
    m.d.comb += read.addr.eq(index)
    return read.data


class Search(wiring.Component):
    """How many of 255 rising thresholds a key reaches, less 128: a binary search, a bit a stage.

    Takes a key every cycle and cannot stall. Latency is `LATENCY` cycles.
    """

    LATENCY = 8

    entry: In(ENTRY)
    key: In(signed(32))
    result: Out(8)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        key, found = self.key, Const(0, 0)
        for stage in range(self.LATENCY):
            memory = Memory(shape=signed(32), depth=1 << stage, init=[])
            m.submodules[f"thresholds{stage}"] = memory
            write, read = memory.write_port(), memory.read_port(domain="comb")
            # A stage holds the thresholds whose index ends in a one and then zeros.
            low, high = self.entry.index[: 8 - stage], self.entry.index[8 - stage :]
            m.d.comb += [
                write.addr.eq(high),
                write.data.eq(self.entry.value),
                write.en.eq(self.entry.thresholds & (low == 1 << 7 - stage)),
                read.addr.eq(found),
            ]
            found, key = delay(m, Cat(key >= read.data, found)), delay(m, key)
        m.d.comb += self.result.eq(found ^ 0x80)
        return m
