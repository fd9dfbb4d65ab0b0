"""The log in main memory that says where each step's cycles went."""

from dataclasses import dataclass

from amaranth import Cat, Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.bus import MEMORY_PORT, MemoryPort
from cotune_hw.coprocessor import Activity

RECORD_BYTES = 32
TOTAL_BITS = 48  # 32 days at 100 MHz

# Cycles spent on the core are not stored: they are the rest.
_COUNTED = {"compute": Activity.COMPUTE, "memory": Activity.MEMORY, "fill": Activity.FILL}
_RECORD = data.StructLayout(dict.fromkeys(("cycles", "instructions", *_COUNTED), TOTAL_BITS))
_OFFSET_BITS = RECORD_BYTES.bit_length() - 1


@dataclass(frozen=True)
class StepRecord:
    """Running totals at the end of a step. The last four add up to `cycles`."""

    cycles: int
    instructions: int
    compute: int
    memory: int
    core: int
    fill: int


def parse_log(data: bytes) -> list[StepRecord]:
    """The records in `data`, which is `RECORD_BYTES` for each step done."""
    if len(data) % RECORD_BYTES:
        raise ValueError(f"the log has {len(data)} bytes; it must be a multiple of {RECORD_BYTES}")
    records = []
    for start in range(0, len(data), RECORD_BYTES):
        bits = int.from_bytes(data[start : start + RECORD_BYTES], "little")
        totals = {name: (bits >> field.offset) % (1 << TOTAL_BITS) for name, field in _RECORD}
        core = totals["cycles"] - totals["compute"] - totals["memory"] - totals["fill"]
        records.append(StepRecord(core=core, **totals))
    return records


class StepLog(wiring.Component):
    """Counts the cycles with `running` high, and appends a record for each `step_end`.

    A record holds the totals of the cycles before the one in which its `step_end` is taken.
    The next is taken five cycles later at the earliest, or once the bus has taken the record.
    `busy` is high until then. The low five bits of `address` are ignored.
    """

    def __init__(self, port: MemoryPort = MEMORY_PORT) -> None:
        self._beats = RECORD_BYTES // port.beat_bytes
        super().__init__(
            {
                "running": In(1),
                "activity": In(Activity),
                "instructions": In(64),
                "address": In(32),
                "step_end": In(stream.Signature(0)),
                "bus": Out(port.write),
                "busy": Out(1),
                "cycles": Out(TOTAL_BITS),
                "steps_done": Out(32),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counters = {"cycles": self.cycles}
        with m.If(self.running):
            m.d.sync += self.cycles.eq(self.cycles + 1)
            for name, activity in _COUNTED.items():
                counters[name] = counter = Signal(TOTAL_BITS, name=name)
                with m.If(self.activity == activity):
                    m.d.sync += counter.eq(counter + 1)
        totals = counters | {"instructions": self.instructions[:TOTAL_BITS]}

        aw, w = self.bus.aw, self.bus.w
        record = Signal(RECORD_BYTES * 8, reset_less=True)
        beat = Signal(range(self._beats))
        m.d.comb += [
            self.busy.eq(aw.valid | w.valid),
            self.step_end.ready.eq(self.running & ~self.busy),
            aw.payload.len.eq(self._beats - 1),
            w.payload.data.eq(record.word_select(beat, len(w.payload.data))),
            w.payload.strb.eq(-1),
            w.payload.last.eq(beat == self._beats - 1),
            self.bus.b.ready.eq(1),
        ]
        with m.If(aw.ready):
            m.d.sync += aw.valid.eq(0)
        with m.If(w.valid & w.ready):
            m.d.sync += [beat.eq(beat + 1), w.valid.eq(~w.payload.last)]

        record_address = Signal(32, reset_less=True)
        m.d.comb += aw.payload.addr.eq(record_address)
        with m.If(self.step_end.valid & self.step_end.ready):
            m.d.sync += [
                record.eq(Cat(totals[name] for name, _ in _RECORD)),
                record_address[_OFFSET_BITS:].eq(self.address[_OFFSET_BITS:] + self.steps_done),
                self.steps_done.eq(self.steps_done + 1),
                aw.valid.eq(1),
                w.valid.eq(1),
            ]
        return m
