"""Running sums for each pixel of a tile."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.pipeline import delay, valid_only

# What to do with one vector of sums.
PIXEL = data.StructLayout(
    {
        "starts_pass": 1,
        "first_pass": 1,
        "last_pass": 1,
        "alone": 1,  # the tile has no other pixel
        "maximum": 1,
    }
)


class Accumulator(wiring.Component):
    """Adds each pass's sums to those of the passes before, and gives the totals on the last pass.

    `pixel` comes `LEAD` cycles before its `sums`, and totals leave 1 cycle after them. It takes a
    pixel a cycle and cannot stall. Passes must start at least `SPACING` cycles apart, the time
    that a total takes through the memory, unless the tile has one pixel.
    """

    LEAD = 1
    SPACING = 3

    def __init__(self, sums: data.ArrayLayout, depth: int) -> None:
        self._totals = data.ArrayLayout(signed(32), sums.length)
        self._depth = depth
        super().__init__(
            {"pixel": In(valid_only(PIXEL)), "sums": In(sums), "o": Out(valid_only(self._totals))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.totals = memory = Memory(shape=self._totals, depth=self._depth, init=[])
        write, read = memory.write_port(), memory.read_port()

        next_index = Signal(range(self._depth))
        m.d.comb += read.addr.eq(Mux(self.pixel.payload.starts_pass, 0, next_index))
        with m.If(self.pixel.valid):
            m.d.sync += next_index.eq(read.addr + 1)

        s1_valid, s1_pixel = delay(m, self.pixel.valid, reset=True), delay(m, self.pixel.payload)
        s2_totals = [Signal(signed(32), reset_less=True) for _ in range(len(self.sums))]
        for total, stored, new in zip(s2_totals, read.data, self.sums, strict=True):
            earlier = Signal(signed(32))
            m.d.comb += earlier.eq(Mux(s1_pixel.first_pass, 0, Mux(s1_pixel.alone, total, stored)))
            # Adding 128 makes an int8 unsigned, so that a first pass can start from zero.
            offset = Cat(new[:7], ~new[7])
            with m.If(s1_valid & s1_pixel.maximum):
                m.d.sync += total.eq(Mux(offset > earlier[:8], offset, earlier[:8]))
            with m.Elif(s1_valid):
                m.d.sync += total.eq(earlier + new)

        m.d.comb += [
            write.addr.eq(delay(m, read.addr, 2)),
            write.data.eq(Cat(s2_totals)),
            write.en.eq(delay(m, s1_valid, reset=True)),
            self.o.payload.eq(Cat(s2_totals)),
            self.o.valid.eq(delay(m, s1_valid & s1_pixel.last_pass, reset=True)),
        ]
        return m
