"""The `xssr` extension: stream registers, a repeat loop, and DMA into a banked scratchpad."""

from cotune_hw.clocks import UNIT_CLOCK
from cotune_hw.core.config import IsaExtension
from cotune_hw.core.streams.unit import StreamUnit

XSSR = IsaExtension(
    "xssr",
    lambda core, port: [(streams := StreamUnit(core, port)).floats, streams],
    extends=("f",),
    clocks=(UNIT_CLOCK,),
)
