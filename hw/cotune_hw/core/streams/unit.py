"""The stream extension as the pipeline sees it."""

from amaranth import Array, Cat, DomainRenamer, Module, Mux, Signal, Value
from amaranth.lib import wiring

from cotune_hw.bus import MemoryPort
from cotune_hw.clocks import UNIT_CLOCK
from cotune_hw.core.config import CoreConfig
from cotune_hw.core.extension import CsrField, Extension
from cotune_hw.core.isa import Csr, Kind, Opcode
from cotune_hw.core.streams.dma import BOX, Dma
from cotune_hw.core.streams.encoding import LONGEST_BODY, STREAMS, Action, Copy, Field, Wait
from cotune_hw.core.streams.float_unit import StreamingFloatUnit
from cotune_hw.core.streams.register import StreamRegister
from cotune_hw.core.streams.repeat import RepeatingFetch
from cotune_hw.core.streams.scratchpad import Scratchpad

_FLOAT_ARITHMETIC = (Opcode.MADD, Opcode.MSUB, Opcode.NMSUB, Opcode.NMADD, Opcode.OP_FP)


class StreamUnit(Extension):
    """Each instruction takes a cycle, unless it waits; a START, a WAIT or a REPEAT of one, two.

    A stream that writes is set up again once its results are in the scratchpad, and a copy waits
    for room in its queue. Setting up a stream with words left to read is illegal. Reset stops
    streams and copies, and leaves the scratchpad as it was. Without one, it has only `memories`.
    """

    fetch_type: type[RepeatingFetch] = RepeatingFetch
    floats_type: type[StreamingFloatUnit] = StreamingFloatUnit

    def __init__(
        self,
        config: CoreConfig,
        port: MemoryPort,
        has_scratchpad: bool = True,
        has_dma: bool = True,
    ) -> None:
        super().__init__()
        self._streams, self._has_scratchpad = (
            [StreamRegister() for _ in range(STREAMS)],
            has_scratchpad,
        )
        self._dma = Dma(port) if has_dma else None
        self._x_actions = Signal(len(Action), name="x_actions")  # a bit for each
        self._x_waits = Signal(name="x_waits")
        self.floats = self.floats_type(self._streams)
        self.fetch = self._repeater = self.fetch_type(config, port)
        self.d_in_body = self._repeater.d_in_body
        self.writing = Cat(it.writing for it in self._streams).any()
        self.memories = [it.memory for it in self._streams]  # and last the DMA's
        if self._dma:
            self.memories.append(self._dma.memory)
            self.buses = [(self._dma.read_bus, self._dma.write_bus)]
            self.busy = self._copying = Signal()
            self.awake = self._copying | self._x_is(Action.COPY)
        self.csrs = {Csr.STREAMS: CsrField(self.floats.streaming, Signal(name="write_streams"))}

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self._has_scratchpad:
            m.submodules.scratchpad = scratchpad = Scratchpad(len(self.memories))
            for user, port in zip(self.memories, scratchpad.ports, strict=True):
                wiring.connect(m, user, port)
        if self._dma:
            m.submodules.dma = DomainRenamer(UNIT_CLOCK.domain)(self._dma)
        for index, stream in enumerate(self._streams):
            m.submodules[f"stream{index}"] = stream
        with m.If(self.csrs[Csr.STREAMS].write):
            m.d.sync += self.floats.streaming.eq(self.csr_data)
        m.d.comb += [
            self._repeater.x_repeats.eq(self._x_is(Action.REPEAT)),
            self._repeater.x_rounds.eq(self.x_rs1),
        ]
        self._decode(m)
        self._set_streams_up(m)
        if self._dma:
            self._queue_copies(m, self._dma)
        self._wait(m)
        return m

    def _x_is(self, *actions: Action) -> Value:
        return Cat(self._x_actions[action] for action in actions).any()

    def _decode(self, m: Module) -> None:
        instruction, funct7 = self.d_instruction, self.d_instruction.funct7
        is_free = ~Cat(*(it.can_read for it in self._streams), 1).bit_select(funct7[2:4], 1)
        limits = {
            Action.DIMENSION: (funct7 < 4 * STREAMS) & is_free,
            Action.START: (funct7 < 4 * STREAMS) & (funct7[:2] == 0) & is_free,
            Action.REPEAT: funct7 < LONGEST_BODY,
            Action.DESCRIBE: funct7 < len(Field),
            Action.COPY: funct7 < len(Copy),
            Action.WAIT: funct7 < len(Wait),
        }
        if not self._dma:
            del limits[Action.DESCRIBE], limits[Action.COPY]
        is_own, in_body = instruction.opcode == Opcode.STREAM, self._repeater.d_in_body
        known = Cat((instruction.funct3 == action) & legal for action, legal in limits.items())
        legal = is_own & known.any() & (instruction.rd == 0) & (instruction.rs2 == 0) & ~in_body
        m.d.comb += [
            self.d_owned.eq(is_own | in_body & ~instruction.opcode.matches(*_FLOAT_ARITHMETIC)),
            self.x_active.eq(self._x_actions.any()),
            self.d_kind.eq(Mux(legal, Kind.EXTENSION, Kind.ILLEGAL)),
            self.f_reads_rs1.eq(self.f_instruction.opcode == Opcode.STREAM),
        ]
        # Decode looks at the streams and the rounds, so it waits for whatever may be changing them.
        repeats_one = (instruction.funct3 == Action.REPEAT) & (funct7 == 0)
        changes = is_own & ((instruction.funct3 == Action.START) | repeats_one)
        with m.If(~self.x_hold):
            m.d.sync += self._x_actions.eq(Mux(self.d_issue & legal, 1 << instruction.funct3, 0))
            m.d.sync += self._x_waits.eq(self.d_issue & legal & (instruction.funct3 == Action.WAIT))
            m.d.sync += self.d_blocked.eq(self.d_issue & changes)

    def _set_streams_up(self, m: Module) -> None:
        funct7 = self.x_instruction.funct7
        for index, stream in enumerate(self._streams):
            m.d.comb += stream.setting.eq(self.x_rs1)
            with m.If(self._x_is(Action.DIMENSION, Action.START) & (funct7[2:4] == index)):
                with m.If(stream.writing):
                    m.d.comb += self.x_unfinished.eq(1)
                with m.Elif(self._x_is(Action.START)):
                    m.d.comb += stream.start.eq(~self.m_wait)
                with m.Else():
                    m.d.comb += stream.sets.eq(1 << funct7[:2])

    def _queue_copies(self, m: Module, dma: Dma) -> None:
        funct7, box = self.x_instruction.funct7, Signal(BOX, reset_less=True)
        with m.If(self._x_is(Action.DESCRIBE)), m.Switch(funct7[:3]):
            for field in Field:
                with m.Case(field):
                    m.d.sync += box[field.name.lower()].eq(self.x_rs1)
        for goes_out, jobs in enumerate((dma.job_in, dma.job_out)):
            m.d.comb += [jobs.payload.box.eq(box), jobs.payload.address.eq(self.x_rs1)]
            with m.If(self._x_is(Action.COPY) & (funct7[0] == goes_out)):
                m.d.comb += [jobs.valid.eq(~self.m_wait), self.x_unfinished.eq(~jobs.ready)]
        m.d.comb += dma.job_in.payload.fills.eq(funct7[1])

    def _wait(self, m: Module) -> None:
        dma, allowed = self._dma, self.x_rs1[:3]
        copying = [dma.unfinished_in > allowed, dma.unfinished_out > allowed] if dma else [0, 0]
        waits = Array([*copying, self.writing])
        with m.If(self._x_waits):
            m.d.comb += self.x_unfinished.eq(1)
            m.d.sync += self._x_waits.eq(waits[self.x_instruction.funct7[:2]])
        if dma:
            m.d.sync += self._copying.eq(
                self._x_is(Action.COPY) | dma.unfinished_in.any() | dma.unfinished_out.any()
            )
