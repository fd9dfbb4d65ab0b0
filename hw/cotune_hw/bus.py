"""The memory bus: AXI3's five channels, less the fields that are constant in this system.

Every burst has ID 0, incrementing addresses and 8-byte beats, so answers come back in order.
All channels are streams, and masters keep three more rules:

1. A burst starts on a beat boundary, has at most 16 beats and stays within a 4 KiB page.
2. A master asks for a read only when it has room for all of it: `r.ready` and `b.ready` are
   high whenever an answer is due, so no master can hold up another.
3. A master offers a write only when it holds all of its data.
"""

from dataclasses import dataclass

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

BEAT_BYTES = 8
BURST_BEATS = 16
BURST_BYTES = BEAT_BYTES * BURST_BEATS
PAGE_BYTES = 4096

BURST = data.StructLayout({"addr": 32, "len": 4})  # len counts beats minus one
READ_BEAT = data.StructLayout({"data": 64, "last": 1, "error": 1})
WRITE_BEAT = data.StructLayout({"data": 64, "strb": 8, "last": 1})
WRITE_ANSWER = data.StructLayout({"error": 1})

# Both are seen from the master.
READ_BUS = wiring.Signature(
    {"ar": Out(stream.Signature(BURST)), "r": In(stream.Signature(READ_BEAT))}
)
WRITE_BUS = wiring.Signature(
    {
        "aw": Out(stream.Signature(BURST)),
        "w": Out(stream.Signature(WRITE_BEAT)),
        "b": In(stream.Signature(WRITE_ANSWER)),
    }
)


@dataclass(frozen=True)
class MemoryTiming:
    """Main memory as the bus sees it. It moves at most one beat a cycle each way."""

    latency_cycles: int = 22  # read address to first beat, and last written beat to its answer
    bursts_in_flight: int = 4  # each way, over all masters

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value < 1:
                raise ValueError(f"{name} is {value}; it must be at least 1")
