"""The units of a cluster's cores. They take the same cycles as a single core's, with less delay.

A word from a block RAM comes last in its cycle. Here it meets one gate where it otherwise meets two
or three, which leaves room for a cluster's longer wires.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth import Module, Mux, Value

from cotune_hw.core.streams.float_unit import StreamingFloatUnit
from cotune_hw.core.streams.repeat import RepeatingFetch
from cotune_hw.core.streams.unit import StreamUnit
from cotune_hw.gates import kept


class _Fetch(RepeatingFetch):
    def _choose_instruction(
        self, m: Module, replays: Value, replayed: Value, spare_full: Value, words: Sequence[Value]
    ) -> Value:
        fetched, spare, _ = words
        is_early = kept(m, replays | spare_full, "is_early")
        early = kept(m, Mux(replays, replayed, spare), "early")
        return kept(m, Mux(is_early, early, fetched), "chosen")


class _FloatUnit(StreamingFloatUnit):
    bypasses_loads = False  # in the register file: it is done here instead

    def _take_registers(self, m: Module) -> None:
        """They are taken with the streams."""

    def _take_streams(self, m: Module, sources: Sequence[Value]) -> None:
        registers, (_, loaded) = self._registers, self._registers.writes
        reads = zip(self._x_operands, sources, registers.numbers, registers.values, strict=True)
        for operand, source, number, value in reads:
            words = (
                Mux(chosen, it.word, 0) for it, chosen in zip(self._streams, source, strict=True)
            )
            early = kept(m, Mux(source.any(), reduce(or_, words), value), "early")
            is_loaded = kept(
                m, loaded.enable & (loaded.number == number) & ~source.any(), "is_loaded"
            )
            with m.If(~self.x_hold & self._d_uses.as_value().any()):
                m.d.sync += operand.eq(Mux(is_loaded, loaded.value, early))


class ClusterStreamUnit(StreamUnit):
    fetch_type, floats_type = _Fetch, _FloatUnit
