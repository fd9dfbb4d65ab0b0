"""Boxes of main memory, and how they are cut into bursts."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from cotune_hw.bus import BURST_BEATS, MemoryPort
from cotune_hw.slot.pipeline import fires, minimum, named

# Rows of runs of consecutive bytes: enough for any box of an NHWC tensor. No count may be zero.
EXTENT = data.StructLayout(
    {"run_bytes": 28, "runs": 16, "run_stride": 28, "rows": 16, "row_stride": 28}
)
REGION = data.StructLayout({"address": 32, "extent": EXTENT})


def request_run(region: Any, address: Any, size_bytes: Any) -> list[Any]:
    """Statements that make `region` one run of bytes."""
    return [
        region.address.eq(address),
        region.extent.run_bytes.eq(size_bytes),
        region.extent.runs.eq(1),
        region.extent.rows.eq(1),
    ]


class BurstSplitter(wiring.Component):
    """Cuts regions at the end of each run and at multiples of the longest burst.

    Latency is 2 cycles, and it gives a piece every 2 cycles, which outpaces main memory. It takes
    a region when that region's last piece is taken. A piece is what one burst carries: `size`
    bytes from `address`, in `len + 1` beats.
    """

    def __init__(self, port: MemoryPort) -> None:
        self._port = port
        sizes = range(port.burst_bytes + 1)
        piece = data.StructLayout({"address": 32, "size": sizes, "len": range(BURST_BEATS)})
        super().__init__({"i": In(stream.Signature(REGION)), "o": Out(stream.Signature(piece))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        extent, piece = self.i.payload.extent, self.o.payload
        run_address, row_address = Signal(32), Signal(32)
        bytes_left = Signal.like(extent.run_bytes)
        runs_left, rows_left = Signal.like(extent.runs), Signal.like(extent.rows)
        ends_run, ends_row, ends_region = Signal(), Signal(), Signal()

        def start_run(address: Any) -> None:
            m.d.sync += [piece.address.eq(address), run_address.eq(address)]
            m.d.sync += bytes_left.eq(extent.run_bytes)

        def start_row(address: Any) -> None:
            start_run(address)
            m.d.sync += [row_address.eq(address), runs_left.eq(extent.runs)]

        with m.FSM():
            with m.State("idle"):
                with m.If(self.i.valid):
                    start_row(self.i.payload.address)
                    m.d.sync += rows_left.eq(extent.rows)
                    m.next = "cut"
            with m.State("cut"):
                longest, beat_bits = self._port.burst_bytes, self._port.lane_bits
                burst_bits = exact_log2(longest)
                room = named(m, (longest - piece.address[:burst_bits])[: burst_bits + 1])
                wanted = named(m, minimum(bytes_left, 2 * longest - 1)[: burst_bits + 1])
                size = named(m, minimum(wanted, room))
                m.d.sync += [
                    piece.size.eq(size),
                    piece.len.eq((piece.address[:beat_bits] + size - 1) >> beat_bits),
                    ends_run.eq(wanted <= room),
                    ends_row.eq(runs_left == 1),
                    ends_region.eq(rows_left == 1),
                ]
                m.next = "offer"
            with m.State("offer"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(fires(self.o)):
                    m.next = "cut"
                    with m.If(~ends_run):
                        m.d.sync += piece.address.eq(piece.address + piece.size)
                        m.d.sync += bytes_left.eq(bytes_left - piece.size)
                    with m.Elif(~ends_row):
                        start_run(named(m, (run_address + extent.run_stride)[:32]))
                        m.d.sync += runs_left.eq(runs_left - 1)
                    with m.Elif(~ends_region):
                        start_row(named(m, (row_address + extent.row_stride)[:32]))
                        m.d.sync += rows_left.eq(rows_left - 1)
                    with m.Else():
                        m.d.comb += self.i.ready.eq(1)
                        m.next = "idle"
        return m
