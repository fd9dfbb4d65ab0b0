"""The float registers."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.gates import kept
from cotune_hw.ram import lut_ram, read_now, write_when

_WRITE_PORT = wiring.Signature({"enable": Out(1), "number": Out(5), "value": Out(32)})


class FloatRegisters(wiring.Component):
    """Three combinational reads and two writes a cycle. A read sees the same cycle's writes.

    LUT RAM has one write port, so each writer has a bank, and a bit for each register says which
    bank is newer. The two must not write the same register at once. Reset changes no value.
    """

    numbers: In(5).array(3)
    values: Out(32).array(3)
    writes: In(_WRITE_PORT).array(2)

    def __init__(self, bypasses_second: bool = True) -> None:
        """Without that, a read misses the second writer's value until the next cycle."""
        super().__init__()
        self._bypassed = self.writes if bypasses_second else self.writes[:1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        banks = [lut_ram(32, 32) for _ in self.writes]
        for index, (bank, write) in enumerate(zip(banks, self.writes, strict=True)):
            m.submodules[f"bank{index}"] = bank
            write_when(m, bank, write.enable, write.number, write.value)

        first, second = self.writes
        in_second = Signal(32, reset_less=True)
        m.d.sync += in_second.eq(
            in_second & ~(first.enable << first.number) | (second.enable << second.number)
        )
        for number, value in zip(self.numbers, self.values, strict=True):
            stored = [read_now(m, bank, number) for bank in banks]
            newest = Mux(kept(m, in_second.bit_select(number, 1), "in_bank1"), stored[1], stored[0])
            for write in self._bypassed:
                is_written = kept(m, write.enable & (write.number == number), "is_written")
                newest = Mux(is_written, write.value, newest)
            m.d.comb += value.eq(newest)
        return m
