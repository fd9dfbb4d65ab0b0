"""The memory bus: AXI3's five channels, less the fields that are constant in this system.

Every burst has ID 0, incrementing addresses and full beats, so answers come back in order.
All channels are streams, and masters keep three more rules:

1. A burst starts on a beat boundary, has at most 16 beats and stays within a 4 KiB page.
2. A master asks for a read only when it has room for all of it: `r.ready` and `b.ready` are
   high whenever an answer is due, so no master can hold up another.
3. A master offers a write only when it holds all of its data.
"""

from dataclasses import dataclass

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

BURST_BEATS = 16
PAGE_BYTES = 4096

BURST = data.StructLayout({"addr": 32, "len": range(BURST_BEATS)})  # len counts beats minus one


@dataclass(frozen=True)
class MemoryPort:
    """The bus's width. RTL, benches, drivers and cycle models all take theirs from one of these."""

    beat_bytes: int = 8

    def __post_init__(self) -> None:
        if self.beat_bytes not in (8, 16):
            raise ValueError(f"beat_bytes is {self.beat_bytes}; it must be 8 or 16")

    @property
    def beat_bits(self) -> int:
        return 8 * self.beat_bytes

    @property
    def lane_bits(self) -> int:
        """The low bits of an address, which choose a byte of the beat."""
        return exact_log2(self.beat_bytes)

    @property
    def burst_bytes(self) -> int:
        return BURST_BEATS * self.beat_bytes

    @property
    def read(self) -> wiring.Signature:
        """Seen from the master, as `write` is."""
        beat = data.StructLayout({"data": self.beat_bits, "last": 1, "error": 1})
        return wiring.Signature(
            {"ar": Out(stream.Signature(BURST)), "r": In(stream.Signature(beat))}
        )

    @property
    def write(self) -> wiring.Signature:
        beat = data.StructLayout({"data": self.beat_bits, "strb": self.beat_bytes, "last": 1})
        answers = In(stream.Signature(data.StructLayout({"error": 1})))
        return wiring.Signature(
            {"aw": Out(stream.Signature(BURST)), "w": Out(stream.Signature(beat)), "b": answers}
        )


MEMORY_PORT = MemoryPort()  # of every board's top level, and of plug-ins
READ_BUS, WRITE_BUS = MEMORY_PORT.read, MEMORY_PORT.write


@dataclass(frozen=True)
class MemoryTiming:
    """Main memory as the bus sees it. It moves at most one beat a cycle each way."""

    latency_cycles: int = 22  # read address to first beat, and last written beat to its answer
    bursts_in_flight: int = 4  # each way, over all masters

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise ValueError(f"{name} is {value}; it must be at least 1")
