"""The scalar float unit of a core whose vector unit has floats too."""

from amaranth import Module, Signal, Value

from cotune_hw.core.fpu.decoder import FloatDecoder
from cotune_hw.core.fpu.multiply_add import MultiplyAdd
from cotune_hw.core.fpu.unit import FloatUnit
from cotune_hw.core.isa import Opcode
from cotune_hw.core.vector.decoder import is_vector_memory
from cotune_hw.core.vector.subset import Category


class _Decoder(FloatDecoder):
    def elaborate(self, platform: object) -> Module:
        m = super().elaborate(platform)
        with m.If(is_vector_memory(self.instruction)):
            m.d.comb += self.uses.eq(0)
        with m.If(
            (self.instruction.opcode == Opcode.OP_V) & (self.instruction.funct3 == Category.FVF)
        ):
            m.d.comb += [self.owned.eq(1), self.uses.fs1.eq(1)]
        return m


class LinkedFloatUnit(FloatUnit):
    """Reads the scalar operand of a `.vf` instruction, and takes the lanes' flags a cycle later."""

    decoder_type = _Decoder

    def __init__(self) -> None:
        super().__init__()
        self.x_scalar = self._x_operands[0]
        self.rounding = self._frm
        self.lane_flags = Signal(5)

    def _update_status(self, m: Module, x_flags: Value, multiply_add: MultiplyAdd) -> None:
        super()._update_status(m, x_flags, multiply_add)
        for bit, raised in enumerate(self.lane_flags):
            with m.If(raised):
                m.d.sync += self._fflags[bit].eq(1)
