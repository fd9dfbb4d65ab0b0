"""The epilogue's constants as they lie in main memory, and the block that unpacks them.

They are 8-byte words: a `HEADER`; then `blocks` blocks, each a word of eight `SHIFTS` and eight
`CHANNEL` words; then, if `tables` is set, 256 `TABLE_ROW` words, one for each byte value.
Channel n goes to lane `n % lanes`, entry `n // lanes`.
"""

from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.pipeline import valid_only

BLOCK_CHANNELS = 8
ENTRIES = 512  # per lane: the depth of one block RAM at this width
TABLE_ROWS = 256
TABLE_FRACTION_BITS = 14

HEADER = data.StructLayout(
    {
        "zero_point": signed(8),
        "low": signed(8),
        "high": signed(8),
        "sum_zero_point": signed(8),
        "blocks": 16,
        "tables": 1,
        "residual": 1,
    }
)
SHIFTS = data.StructLayout({"right": 5, "left": 3})
CHANNEL = data.StructLayout({"bias": signed(32), "multiplier": 31})
TABLE_ROW = data.StructLayout({"own": signed(28), "other": signed(28), "activation": 8})

CHANNEL_CONSTANTS = data.StructLayout({"scale": CHANNEL, "shifts": SHIFTS})
CHANNEL_WRITE = valid_only(data.StructLayout({"channel": 16, "constants": CHANNEL_CONSTANTS}))
TABLE_WRITE = valid_only(data.StructLayout({"index": 8, "row": TABLE_ROW}))


class ConstantsParser(wiring.Component):
    """Turns words into `header` and writes to the epilogue's memories, a word a cycle.

    Latency is 1 cycle. After the last word of a set it expects the next header.
    """

    i: In(valid_only(64))
    header: Out(HEADER)
    channel: Out(CHANNEL_WRITE)
    table: Out(TABLE_WRITE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        word = self.i.payload
        shifts = Signal(64, reset_less=True)
        index = Signal(16)
        m.d.sync += [self.channel.valid.eq(0), self.table.valid.eq(0)]
        m.d.sync += [
            self.channel.payload.channel.eq(index),
            self.channel.payload.constants.scale.eq(word),
            self.channel.payload.constants.shifts.eq(shifts.word_select(index[:3], 8)),
            self.table.payload.index.eq(index),
            self.table.payload.row.eq(word),
        ]
        with m.If(self.i.valid), m.FSM():
            with m.State("header"):
                m.d.sync += [self.header.eq(word), index.eq(0)]
                m.next = "shifts"
            with m.State("shifts"):
                m.d.sync += [shifts.eq(word), self.header.blocks.eq(self.header.blocks - 1)]
                m.next = "channels"
            with m.State("channels"):
                m.d.sync += [self.channel.valid.eq(1), index.eq(index + 1)]
                with m.If(index[:3] == BLOCK_CHANNELS - 1):
                    with m.If(self.header.blocks != 0):
                        m.next = "shifts"
                    with m.Elif(self.header.tables):
                        m.d.sync += index.eq(0)
                        m.next = "tables"
                    with m.Else():
                        m.next = "header"
            with m.State("tables"):
                m.d.sync += [self.table.valid.eq(1), index.eq(index + 1)]
                with m.If(index[:8] == TABLE_ROWS - 1):
                    m.next = "header"
        return m
