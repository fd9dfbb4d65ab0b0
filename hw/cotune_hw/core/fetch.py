"""The address and fetch stages."""

from collections.abc import Sequence

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.bus import MemoryPort
from cotune_hw.core.cache import Cache
from cotune_hw.core.config import CoreConfig
from cotune_hw.gates import equal, kept

# `followed`: the next one was fetched from its target.
_FETCHED = data.StructLayout({"instruction": 32, "word_address": 30, "followed": 1})


class Fetch(wiring.Component):
    """Hands the decode stage an instruction a cycle, and holds it while `d_hold` is high.

    The target of `x_redirect` or `d_jump` reaches decode three cycles later. The last `d_jump` is
    remembered and followed at once when it comes again, so an inner loop has no bubble. Only
    registers choose the next address: a spare one takes the instruction that `d_hold` refuses.
    `x_redirect` must be high in the first cycle after reset.
    """

    def __init__(self, config: CoreConfig, port: MemoryPort) -> None:
        self._cache = Cache(config.instruction_cache_bytes, 1, port, writable=False)
        super().__init__(
            {
                "f_instruction": Out(32),  # goes to decode at the next edge, unless `d_hold`
                "d_valid": Out(1),
                "d_pc": Out(32),
                "d_instruction": Out(32),
                "d_hold": In(1),
                "d_jump": In(1),  # the instruction in decode is predicted to go to `d_target`
                "d_target": In(32),
                "x_redirect": In(1),  # of two in a row, the first one's target is never read
                "x_target": In(32),
                "m_target": Out(32),  # `x_target`, a cycle later
                "invalidate": In(1),  # with `x_redirect`
                "idle": Out(1),
                "bus": Out(port.read),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.cache = cache = self._cache
        wiring.connect(m, cache.bus, wiring.flipped(self.bus))
        f, spare = Signal(_FETCHED), Signal(_FETCHED, reset_less=True)
        d = Signal(_FETCHED, reset_less=True)
        spare_full, d_redirect = Signal(), Signal()
        f_ready = cache.read & ~cache.waits

        word = cache.read_data
        while (half := len(word) // 2) >= 32:
            word = Mux(cache.address[exact_log2(half // 8)], word[half:], word[:half])
        m.d.comb += [
            f.instruction.eq(word),
            f.word_address.eq(cache.address[2:]),
            f.followed.eq(self._choose_address(m, d_redirect)),
            d_redirect.eq(self.d_valid & self.d_jump & ~d.followed),
            self.d_instruction.eq(d.instruction),
            self.d_pc.eq(d.word_address.shift_left(2)),
            cache.hold.eq(cache.waits | cache.read & spare_full),
            cache.next_read.eq(~self.x_redirect & ~d_redirect),
            cache.invalidate.eq(self.invalidate),
        ]
        m.d.sync += self.idle.eq(cache.idle & f_ready & spare_full)

        replays, replayed = self._replay(m)
        offered = (spare_full | f_ready) & ~d_redirect
        with m.If(~spare_full):
            m.d.sync += spare.eq(f)
        oldest = _FETCHED(kept(m, Mux(spare_full, spare, f), "oldest"))
        words = [it.instruction for it in (f, spare, oldest)]
        chosen = self._choose_instruction(m, replays, replayed, spare_full, words)
        m.d.comb += self.f_instruction.eq(chosen)
        with m.If(~self.d_hold):
            m.d.sync += [d.eq(oldest), d.instruction.eq(self.f_instruction)]
        with m.Elif(d_redirect):
            m.d.sync += d.followed.eq(1)
        m.d.sync += [
            self.d_valid.eq(Mux(self.d_hold, self.d_valid, offered | replays) & ~self.x_redirect),
            spare_full.eq(offered & (self.d_hold | replays) & ~self.x_redirect),
        ]
        return m

    def _choose_instruction(
        self, m: Module, replays: Value, replayed: Value, spare_full: Value, words: Sequence[Value]
    ) -> Value:
        """`words` are the one just fetched, the spare one, and the older of those two."""
        return Mux(replays, replayed, words[-1])

    def _replay(self, m: Module) -> tuple[Value, Value]:
        """Whether another instruction goes to decode ahead of the fetched one, and which."""
        return C(0), C(0, 32)

    def _choose_address(self, m: Module, d_redirect: Value) -> Value:
        """Returns whether the instruction in the fetch stage is the remembered jump."""
        cache = self._cache
        m_redirect, m_target = Signal(), Signal(32, reset_less=True)
        loop_known, f_loops = Signal(), Signal(reset_less=True)
        loop_pc, loop_target = Signal(30, reset_less=True), Signal(30, reset_less=True)
        f_following = Signal(30, reset_less=True)
        # Only a redirect leaves the fetch stage empty.
        predicted = Mux(f_loops | ~cache.read, loop_target, f_following)
        m.d.comb += [
            cache.next_address.eq(Cat(C(0, 2), Mux(m_redirect, m_target[2:], predicted))),
            self.m_target.eq(m_target),
        ]
        m.d.sync += [m_redirect.eq(self.x_redirect), m_target.eq(self.x_target)]
        a_word = cache.next_address[2:]
        a_loops = equal(m, a_word, loop_pc, "a_loops")
        with m.If(~cache.hold):
            m.d.sync += [f_loops.eq(loop_known & a_loops), f_following.eq(a_word + 1)]
        with m.If(d_redirect):
            m.d.sync += [loop_known.eq(1), loop_pc.eq(self.d_pc[2:])]
            m.d.sync += loop_target.eq(self.d_target[2:])
        with m.If(self.invalidate):
            m.d.sync += loop_known.eq(0)
        return f_loops
