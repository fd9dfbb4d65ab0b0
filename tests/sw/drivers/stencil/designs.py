"""The stencil that tests share."""

from cotune_hw.stencil.design import StencilDesign

DESIGN = StencilDesign(
    3, lanes=8, filters=2, epilogue=8, weights=64, partials=256, pool=True, packed=True
)
