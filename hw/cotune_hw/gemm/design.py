"""The GEMM accelerator as a `SlotDesign`."""

from cotune_hw.gemm.engine import Gemm
from cotune_hw.gemm.parameters import GemmParameters


class GemmDesign(GemmParameters):
    def build(self) -> Gemm:
        return Gemm(self)
