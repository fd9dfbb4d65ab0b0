"""The stencil as a `SlotDesign`."""

from cotune_hw.stencil.accelerator import Stencil
from cotune_hw.stencil.parameters import (
    StencilParameters,
)


class StencilDesign(StencilParameters):
    def build(self) -> Stencil:
        return Stencil(self)
