"""The float unit of a core with stream registers."""

from collections.abc import Sequence

from amaranth import Cat, Module, Mux, Signal, Value

from cotune_hw.core.fpu.decoder import OP_FP, FloatDecoder, Operation
from cotune_hw.core.fpu.multiply_add import MultiplyAdd
from cotune_hw.core.fpu.number import CANONICAL_NAN, Float
from cotune_hw.core.fpu.registers import FloatRegisters
from cotune_hw.core.fpu.unit import FloatUnit
from cotune_hw.core.isa import Kind, Opcode
from cotune_hw.core.streams.encoding import STREAMS
from cotune_hw.core.streams.register import StreamRegister
from cotune_hw.gates import kept
from cotune_hw.slot.pipeline import named


class _Decoder(FloatDecoder):
    """Adds Zfa's fminm.s and fmaxm.s, so that clamps and pools keep a NaN at no cost."""

    table = tuple(
        (funct7, rs2, ("0--",) if operation is Operation.MIN_MAX else funct3s, operation, registers)
        for funct7, rs2, funct3s, operation, registers in OP_FP
    )


class StreamingFloatUnit(FloatUnit):
    """While `streaming`, each instruction that names f0, f1 or f2 moves a word of that stream.

    Results reach a stream in program order, at one a cycle. Only a short operation that follows a
    rounded one into a stream waits for it.
    """

    decoder_type = _Decoder

    def __init__(self, streams: Sequence[StreamRegister]) -> None:
        super().__init__()
        self._streams = streams
        self.streaming = Signal()
        self._results_due = Signal(4)  # for streams, in the stages of the multiply-add

    def _must_wait(self, m: Module, hazards: Value, flags_due: Value) -> Value:
        early, streams = self.f_instruction, self._streams
        numbers = [early.rs1, early.rs2, early.funct7[2:], early.rd]
        d_numbered, d_rounds = Signal(4 * STREAMS, reset_less=True), Signal(reset_less=True)
        with m.If(~self.d_hold):
            m.d.sync += d_numbered.eq(
                Cat(it == index for it in numbers for index in range(STREAMS))
            )
            m.d.sync += d_rounds.eq(_rounds(early))
        *sources, target = (
            named(m, Mux(self.streaming & used, d_numbered.word_select(index, STREAMS), 0))
            for index, used in enumerate(self._d_uses.as_value()[:4])
        )
        read = sources[0] | sources[1] | sources[2]
        can_read, can_write, ready = (
            Cat(getattr(it, name) for it in streams) for name in ("can_read", "can_write", "ready")
        )
        misused = kept(m, (read & ~can_read | target & ~can_write).any(), "misused")
        with m.If(misused):
            m.d.comb += self.d_kind.eq(Kind.ILLEGAL)
        for stream, is_named in zip(streams, read | target, strict=True):
            m.d.comb += stream.use.eq(
                self.d_issue & kept(m, ~self.x_hold & ~misused & is_named, "wanted")
            )
        self._take_streams(m, sources)

        x_due = self._x_is_pipelined() & self._is_stream(self.x_instruction.rd)
        m.d.sync += self._results_due.eq(Cat(x_due & self.x_retire, self._results_due))
        results_due = x_due | self._results_due.any()
        streamed = Cat(it.any() for it in (*sources, target))
        return (
            kept(m, super()._must_wait(m, hazards & ~streamed, flags_due | results_due), "awaits")
            | kept(m, read & can_read & ~ready | target & ~ready, "unready").any()
            | target.any() & ~d_rounds & results_due
        )

    def _take_streams(self, m: Module, sources: Sequence[Value]) -> None:
        """Each source has a bit for each stream."""
        with m.If(~self.x_hold):
            for operand, source in zip(self._x_operands, sources, strict=True):
                for stream, chosen in zip(self._streams, source, strict=True):
                    with m.If(chosen):
                        m.d.sync += operand.eq(stream.word)

    def _is_stream(self, number: Value) -> Value:
        return self.streaming & (number < STREAMS)

    def _run_unpipelined(self, m: Module) -> Value:
        flags = super()._run_unpipelined(m)
        has_nan = Float(self._x_operands[0]).nan | Float(self._x_operands[1]).nan
        with m.If(self._x_is(Operation.MIN_MAX) & self.x_instruction.funct3[1] & has_nan):
            m.d.comb += self.x_result.eq(CANONICAL_NAN)
        return flags

    def _write_back(self, m: Module, registers: FloatRegisters, multiply_add: MultiplyAdd) -> None:
        super()._write_back(m, registers, multiply_add)
        rounded, short = registers.writes
        for index, stream in enumerate(self._streams):
            takes_rounded = self._results_due[-1] & (rounded.number == index)
            takes_short = self.streaming & short.enable & (short.number == index) & ~self.m_wait
            m.d.sync += stream.result.valid.eq(takes_rounded | takes_short)
            m.d.sync += stream.result.payload.eq(Mux(takes_rounded, rounded.value, short.value))


def _rounds(instruction: Value) -> Value:
    """Whether a legal instruction with a float result goes through the multiply-add."""
    is_short = (instruction.funct7[2:] == 0b11110) | (instruction.funct7[3:] == 0b0010)
    return (instruction.opcode != Opcode.LOAD_FP) & ~(
        (instruction.opcode == Opcode.OP_FP) & is_short
    )
