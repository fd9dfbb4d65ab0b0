"""The int8 residual add and activation, by tables in place of multipliers."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.constants import HEADER, TABLE_FRACTION_BITS, TABLE_ROWS, TABLE_WRITE
from cotune_hw.slot.pipeline import delay, saturate


class TableAdder(wiring.Component):
    """One lane: `activation[saturate(round(own[value] + other[residual]) + sum_zero_point)]`.

    Halves round away from zero. The driver solves for tables that make this equal the operator
    on all 65,536 pairs of inputs. Without `header.tables`, the value passes unchanged.
    Takes a value every cycle and cannot stall. Latency is `LATENCY` cycles.
    """

    LATENCY = 5

    header: In(HEADER)
    write: In(TABLE_WRITE)
    value: In(8)
    residual: In(8)
    result: Out(8)

    def _look_up(self, m: Module, table: str, index: Any) -> Any:
        entry = self.write.payload.row[table]
        m.submodules[table] = memory = Memory(shape=entry.shape(), depth=TABLE_ROWS, init=[])
        write, read = memory.write_port(), memory.read_port()
        m.d.comb += [
            write.addr.eq(self.write.payload.index),
            write.data.eq(entry),
            write.en.eq(self.write.valid),
            read.addr.eq(index),
        ]
        return read.data

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        s1_own = self._look_up(m, "own", self.value)
        s1_other = self._look_up(m, "other", self.residual)
        s2_sum = delay(m, s1_own + s1_other)
        half = 1 << (TABLE_FRACTION_BITS - 1)
        nudge = Mux(s2_sum[-1], half - 1, half)[:TABLE_FRACTION_BITS]
        offset = Cat(nudge, self.header.sum_zero_point).as_signed()
        s3_rounded = delay(m, (s2_sum + offset).shift_right(TABLE_FRACTION_BITS))
        s4_activated = self._look_up(m, "activation", saturate(s3_rounded, 8))
        s4_value = delay(m, self.value, 4)
        m.d.comb += self.result.eq(delay(m, Mux(self.header.tables, s4_activated, s4_value)))
        return m
