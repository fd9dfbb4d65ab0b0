"""The address and fetch stages."""

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.bus import MemoryPort
from cotune_hw.core.cache import Cache
from cotune_hw.core.config import CoreConfig


class Fetch(wiring.Component):
    """Hands the decode stage an instruction a cycle, and holds it while `d_hold` is high.

    The target of `x_redirect` or `d_jump` reaches decode two cycles later. The last `d_jump` is
    remembered and followed at once when it comes again, so an inner loop has no bubble.
    """

    def __init__(self, config: CoreConfig, port: MemoryPort) -> None:
        self._cache = Cache(config.instruction_cache_bytes, 1, port, writable=False)
        super().__init__(
            {
                "entry": In(32),
                "d_valid": Out(1),
                "d_pc": Out(32),
                "d_instruction": Out(32),
                "d_hold": In(1),
                "d_jump": In(1),  # the instruction in decode is predicted to go to `d_target`
                "d_target": In(32),
                "x_redirect": In(1),
                "x_target": In(32),
                "invalidate": In(1),  # with `x_redirect`
                "idle": Out(1),
                "bus": Out(port.read),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.cache = cache = self._cache
        wiring.connect(m, cache.bus, wiring.flipped(self.bus))

        started = Signal()
        loop_known = Signal()
        loop_pc = Signal(32, reset_less=True)
        loop_target = Signal(32, reset_less=True)
        d_followed = Signal(reset_less=True)
        f_pc = cache.address
        f_loops = loop_known & (f_pc == loop_pc)
        d_redirect = self.d_valid & self.d_jump & ~d_followed

        a_pc = Signal(32)
        with m.If(self.x_redirect):
            m.d.comb += a_pc.eq(self.x_target)
        with m.Elif(self.d_hold):
            m.d.comb += a_pc.eq(f_pc)
        with m.Elif(d_redirect):
            m.d.comb += a_pc.eq(self.d_target)
        with m.Elif(cache.ready):
            m.d.comb += a_pc.eq(Mux(f_loops, loop_target, f_pc + 4))
        with m.Else():
            m.d.comb += a_pc.eq(Mux(started, f_pc, self.entry))
        m.d.comb += [
            cache.next_address.eq(a_pc & 0xFFFFFFFC),
            cache.read.eq(started),
            cache.invalidate.eq(self.invalidate),
            self.idle.eq(cache.idle & cache.ready),
        ]

        word = cache.read_data
        while (half := len(word) // 2) >= 32:
            word = Mux(f_pc[exact_log2(half // 8)], word[half:], word[:half])
        m.d.sync += started.eq(1)
        with m.If(~self.d_hold):
            m.d.sync += [
                self.d_valid.eq(cache.ready & ~d_redirect),
                self.d_pc.eq(f_pc),
                self.d_instruction.eq(word),
                d_followed.eq(f_loops),
            ]
        with m.If(self.x_redirect):
            m.d.sync += self.d_valid.eq(0)
        with m.If(d_redirect):
            m.d.sync += [loop_known.eq(1), loop_pc.eq(self.d_pc), loop_target.eq(self.d_target)]
        with m.If(self.invalidate):
            m.d.sync += loop_known.eq(0)
        return m
