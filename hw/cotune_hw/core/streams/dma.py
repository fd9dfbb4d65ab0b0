"""Copies between main memory and the scratchpad."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.bus import MemoryPort
from cotune_hw.core.streams.encoding import QUEUED_COPIES
from cotune_hw.core.streams.scratchpad import PORT
from cotune_hw.core.streams.walker import ADDRESS_BITS, Walker
from cotune_hw.slot.dma import Reader, Writer
from cotune_hw.slot.pipeline import Queue, fires

WORD_BYTES = 4
_COUNT_BITS = ADDRESS_BITS + 1

# Named as the `Field`s are.
BOX = data.StructLayout(
    {
        "run_words": _COUNT_BITS,
        "runs": _COUNT_BITS,
        "run_stride": 28,
        "rows": _COUNT_BITS,
        "row_stride": 28,
        "place": ADDRESS_BITS,
        "row_gap": ADDRESS_BITS,
    }
)
JOB = data.StructLayout({"box": BOX, "address": 32, "fills": 1})
_LEVEL = range(QUEUED_COPIES + 2)


class Dma(wiring.Component):
    """Moves a word a cycle each way, at once. Each way runs its queued jobs one after another.

    A job takes about 35 cycles more than its words, and a fill 3. It counts as unfinished until
    its last word can be read where it went.
    """

    def __init__(self, port: MemoryPort) -> None:
        self._port = port
        super().__init__(
            {
                "job_in": In(stream.Signature(JOB)),
                "job_out": In(stream.Signature(JOB)),
                "unfinished_in": Out(_LEVEL),
                "unfinished_out": Out(_LEVEL),
                "memory": Out(PORT),
                "read_bus": Out(port.read),
                "write_bus": Out(port.write),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.reader = reader = Reader(self._port)
        m.submodules.writer = writer = Writer(self._port)
        wiring.connect(m, reader.bus, wiring.flipped(self.read_bus))
        wiring.connect(m, writer.bus, wiring.flipped(self.write_bus))

        job, places = _run_jobs(m, "in", self.job_in, self.unfinished_in, reader.region, settled=1)
        write = self.memory.write
        m.d.comb += [
            write.valid.eq(places.valid & (job.fills | (reader.o.available >= WORD_BYTES))),
            write.payload.address.eq(places.payload),
            write.payload.word.eq(Mux(job.fills, job.address, reader.o.data[:32])),
            places.ready.eq(fires(write)),
            reader.o.take.eq(Mux(fires(write) & ~job.fills, WORD_BYTES, 0)),
        ]

        _, places = _run_jobs(
            m, "out", self.job_out, self.unfinished_out, writer.region, writer.idle
        )
        read, waiting = self.memory.read, Signal(name="waiting")
        # A read that lost its turn stays on offer; the writer's slack has room for it.
        m.d.sync += waiting.eq(read.valid & ~read.ready)
        m.d.comb += [
            read.valid.eq(places.valid & (writer.room | waiting)),
            read.payload.eq(places.payload),
            places.ready.eq(fires(read)),
            writer.i.payload.count.eq(WORD_BYTES),
        ]
        m.d.sync += writer.i.valid.eq(self.memory.answer.valid)
        m.d.sync += writer.i.payload.data.eq(self.memory.answer.payload)
        return m


def _run_jobs(
    m: Module,
    name: str,
    jobs: stream.Interface,
    unfinished: Signal,
    region: stream.Interface,
    settled: Value | int,
) -> tuple[data.View, stream.Interface]:
    """Offers each job's region of main memory. Returns the job, and its scratchpad addresses."""
    m.submodules[f"queue_{name}"] = queue = Queue(JOB, QUEUED_COPIES - 1)
    m.submodules[f"walker_{name}"] = walker = Walker(3)
    wiring.connect(m, wiring.flipped(jobs), queue.i)
    job, extent = queue.o.payload, region.payload.extent
    box, started = job.box, Signal(name=f"started_{name}")
    counts, steps = (box.run_words, box.runs, box.rows), (1, 1, box.row_gap + 1)
    for dimension, count, step in zip(walker.dimensions, counts, steps, strict=True):
        m.d.comb += [dimension.last.eq(count - 1), dimension.step.eq(step)]
    m.d.comb += [
        unfinished.eq(queue.level),
        walker.start.eq(queue.o.valid & ~started),
        walker.first.eq(box.place),
        walker.top.eq(2),
        queue.o.ready.eq(started & ~walker.o.valid & ~region.valid & settled),
        region.payload.address.eq(job.address),
        extent.run_bytes.eq(box.run_words * WORD_BYTES),
        *(extent[it].eq(box[it]) for it in ("runs", "run_stride", "rows", "row_stride")),
    ]
    with m.If(walker.start):
        m.d.sync += [started.eq(1), region.valid.eq(~job.fills)]
    with m.If(region.ready):
        m.d.sync += region.valid.eq(0)
    with m.If(queue.o.ready):
        m.d.sync += started.eq(0)
    return job, walker.o
