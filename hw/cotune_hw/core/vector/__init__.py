"""The vector unit: a subset of Zve32x and Zve32f.

The compiler is not told of them, since it would use instructions outside the subset.
"""

from dataclasses import replace

from cotune_hw.clocks import UNIT_CLOCK
from cotune_hw.core.config import IsaExtension
from cotune_hw.core.vector.float_link import LinkedFloatUnit
from cotune_hw.core.vector.unit import VectorUnit

ZVE32X = IsaExtension(
    "zve32x",
    lambda core, port: [VectorUnit(core, None)],
    excludes=("f",),
    parameters=("vlen", "lanes"),
    clocks=(UNIT_CLOCK,),
)
ZVE32F = replace(
    ZVE32X,
    name="zve32f",
    units=lambda core, port: [floats := LinkedFloatUnit(), VectorUnit(core, floats)],
    extends=("f",),
    implies=("zve32x",),
    excludes=(),
)
