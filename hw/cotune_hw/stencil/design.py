"""The stencil as a `SlotDesign`."""

from cotune_hw.stencil.accelerator import Stencil
from cotune_hw.stencil.parameters import (
    COLUMN_CHOICES,
    DEPTH_CHOICES,
    LARGEST_WINDOW,
    LONGEST_ROW,
    PARTIALS_CHOICES,
    WEIGHTS_CHOICES,
    StencilParameters,
)


class StencilDesign(StencilParameters):
    def build(self) -> Stencil:
        return Stencil(self)


__all__ = [
    "COLUMN_CHOICES",
    "DEPTH_CHOICES",
    "LARGEST_WINDOW",
    "LONGEST_ROW",
    "PARTIALS_CHOICES",
    "WEIGHTS_CHOICES",
    "StencilDesign",
]
