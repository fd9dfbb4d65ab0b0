"""The ring buffer of input tiles, and the DMA that fills it."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.gemm.parameters import GemmParameters
from cotune_hw.gemm.registers import SIZE_BITS
from cotune_hw.slot.banked_memory import BankedMemory
from cotune_hw.slot.dma import Reader, up_to_a_beat
from cotune_hw.slot.epilogue import TALLY_BITS
from cotune_hw.slot.pipeline import Queue, delay, fires, named
from cotune_hw.slot.region import REGION

# A load starts when `steps` earlier steps are in main memory, since it may read their output.
LOAD = data.StructLayout({"region": REGION, "size": SIZE_BITS, "steps": TALLY_BITS})


class Scratchpad(wiring.Component):
    """Loads tiles one behind another, each from a beat boundary, at up to a beat a cycle.

    Loading stops short of `freed`, the end of the last tile that is no longer needed; tiles of
    half its size or less are thus double-buffered. `data` is the items at any `address`, after
    `BankedMemory.READ_LATENCY` cycles.
    """

    def __init__(self, design: GemmParameters) -> None:
        self._design = design
        super().__init__(
            {
                "load": In(stream.Signature(LOAD)),
                "bus": Out(design.port.read),
                "steps_stored": In(TALLY_BITS),
                "loads_done": Out(TALLY_BITS),
                "loading": Out(1),
                "freed": In(SIZE_BITS + 1),
                "address": In(SIZE_BITS),
                "data": Out(design.types.input.bits * design.rows),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        design = self._design
        size, beat_items = design.scratchpad_items, design.beat_items
        m.submodules.loads = loads = Queue(LOAD, 2)
        m.submodules.sizes = sizes = Queue(SIZE_BITS, 4)
        m.submodules.reader = reader = Reader(design.port)
        m.submodules.memory = memory = BankedMemory(
            size,
            beat_items,
            design.rows,
            synchronous=True,
            write_alignment=beat_items,
            item_bits=design.types.input.bits,
        )
        wiring.connect(m, wiring.flipped(self.load), loads.i)
        wiring.connect(m, wiring.flipped(self.bus), reader.bus)

        load = loads.o.payload
        may_start = loads.o.valid & (load.steps == self.steps_stored) & ~reader.region.valid
        m.d.comb += [
            reader.region.payload.eq(load.region),
            sizes.i.payload.eq(load.size),
            sizes.i.valid.eq(may_start),
            loads.o.ready.eq(reader.region.ready),
            self.loading.eq(sizes.level != 0),
        ]
        with m.If(fires(sizes.i) | reader.region.ready):
            m.d.sync += reader.region.valid.eq(~reader.region.ready)

        bytes_left = Signal(SIZE_BITS)
        head = Signal(exact_log2(size) + 1)
        is_full = head == self.freed[: len(head)] ^ size
        count = named(m, up_to_a_beat(bytes_left, design.port))
        stores = Signal()
        with m.If(bytes_left == 0):
            with m.If(sizes.o.valid):
                m.d.sync += bytes_left.eq(sizes.o.payload)
        with m.Elif(~is_full & (reader.o.available >= count)):
            m.d.comb += [stores.eq(1), reader.o.take.eq(count)]
            m.d.sync += [head.eq(head + beat_items), bytes_left.eq(bytes_left - count)]
            with m.If(bytes_left <= design.port.beat_bytes):
                m.d.comb += sizes.o.ready.eq(1)
                m.d.sync += self.loads_done.eq(self.loads_done + 1)

        m.d.comb += [
            memory.write_address.eq(delay(m, head)),
            memory.write_data.eq(delay(m, reader.o.data)),
            memory.write_mask.eq(delay(m, stores).replicate(beat_items)),
            memory.read_address.eq(self.address),
            self.data.eq(memory.read_data),
        ]
        return m
