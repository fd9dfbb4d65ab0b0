"""Further stream cores, as an extension of the first. To the system they are one core."""

from dataclasses import replace

from amaranth import Cat, DomainRenamer, Module, ResetInserter, Signal, Value
from amaranth.lib import wiring

from cotune_hw.arbiter import ReadArbiter, WriteArbiter
from cotune_hw.bus import MemoryPort
from cotune_hw.clocks import UNIT_CLOCK
from cotune_hw.core.config import CoreConfig
from cotune_hw.core.extension import Extension
from cotune_hw.core.pipeline import Core
from cotune_hw.core.streams.cluster_core import ClusterStreamUnit
from cotune_hw.core.streams.shared_scratchpad import SharedScratchpad
from cotune_hw.core.streams.synchroniser import Synchroniser
from cotune_hw.core.streams.unit import StreamUnit
from cotune_hw.slot.pipeline import delay

# A helper runs one kernel from cold caches, which little more than its loop has to fit.
_HELPER_CACHES = {"instruction_cache_bytes": 4096, "data_cache_bytes": 4096, "data_cache_ways": 1}
_RESET_CYCLES = 2


def cluster_units(config: CoreConfig, port: MemoryPort) -> list[Extension]:
    """Those of the first core."""
    streams = ClusterStreamUnit(config, port, has_scratchpad=False)
    return [streams.floats, streams, Cluster(config, port, streams)]


class Cluster(Synchroniser):
    """Helpers are held in reset but from a fork until they halt, and have no DMA and no slot.

    A helper fetches its first instruction 3 cycles after the fork. All leave a barrier together,
    3 cycles after the last has come, and one that is not running counts as there.
    """

    def __init__(self, config: CoreConfig, port: MemoryPort, streams: StreamUnit) -> None:
        super().__init__(streams, 0)
        self._config, self._port, helpers = config, port, config.cores - 1
        self._reads, self._writes = ReadArbiter(2 * helpers, port), WriteArbiter(helpers, port)
        self.buses = [(self._reads.bus, self._writes.bus)]
        self.awake = self._has_run = Signal()

    def elaborate(self, platform: object) -> Module:
        m = super().elaborate(platform)
        helpers, first = range(1, self._config.cores), self._streams
        m.submodules.reads, m.submodules.writes = self._reads, self._writes
        m.submodules.scratchpad = scratchpad = SharedScratchpad(self._config.cores)
        running, entry = Signal(len(helpers)), Signal(32, reset_less=True)
        own, dma = first.memories[:-1], first.memories[-1]
        wiring.connect(m, dma, scratchpad.dma)
        members = [self._add_helper(m, it, running[it - 1], entry) for it in helpers]
        for users, ports in zip([own, *(it[0] for it in members)], scratchpad.streams, strict=True):
            for user, port in zip(users, ports, strict=True):
                wiring.connect(m, user, port)

        starts = self.forks & ~self._has_run
        meets = self.arrived & (Cat(it[1] for it in members) | ~running).all()
        m.d.sync += self.released.eq((starts | meets) & ~self.released)
        with m.If(starts):
            m.d.sync += [running.eq(-1), entry.eq(self.x_rs1), self.failed.eq(0)]
        recent = (delay(m, running.any(), it, reset=True) for it in range(1, _RESET_CYCLES + 1))
        m.d.comb += self._has_run.eq(Cat(running, *recent).any())
        return m

    def _add_helper(
        self, m: Module, number: int, running: Value, entry: Value
    ) -> tuple[list[wiring.PureInterface], Value]:
        """Returns its streams' ports, and whether it is at a barrier."""
        config = replace(self._config, **_HELPER_CACHES)  # type: ignore[arg-type]
        streams = ClusterStreamUnit(config, self._port, has_scratchpad=False, has_dma=False)
        synchroniser = Synchroniser(streams, number)
        core = Core(config, False, self._port, [streams.floats, streams, synchroniser])
        m.submodules[f"helper{number}"] = DomainRenamer(UNIT_CLOCK.domain)(
            ResetInserter(~running)(core)
        )
        reads = self._reads.masters[2 * number - 2 :]
        for bus, master in zip((core.instruction_bus, core.data_read), reads, strict=False):
            wiring.connect(m, bus, master)
        wiring.connect(m, core.data_write, self._writes.masters[number - 1])
        m.d.comb += [
            core.entry.eq(entry),
            core.mark.ready.eq(1),
            synchroniser.released.eq(self.released),
        ]
        with m.If(core.halted & running):
            m.d.sync += running.eq(0)
            with m.If(core.exit_code.any()):
                m.d.sync += self.failed.eq(1)
        return streams.memories, synchroniser.arrived
