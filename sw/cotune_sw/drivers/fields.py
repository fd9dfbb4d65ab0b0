"""Packs values into the bit layouts that the hardware defines."""

from collections.abc import Mapping
from typing import Any

from amaranth import Shape
from amaranth.lib import data

from cotune_sw.kernel import Unsupported


def pack(layout: data.Layout, values: Mapping[str, Any], bits: int = 0) -> int:
    """`bits` with the named fields replaced. A nested layout takes a mapping.

    Raises `Unsupported` for a value that its field cannot hold, where Amaranth would wrap it.
    """
    for name, value in values.items():
        field = layout[name]
        mask = (1 << field.width) - 1
        if isinstance(field.shape, data.Layout):
            value = pack(field.shape, value, bits >> field.offset & mask)
        else:
            lowest = -(1 << field.width - 1) if Shape.cast(field.shape).signed else 0
            if not lowest <= value <= lowest + mask:
                raise Unsupported(
                    f"{name} is {value}; the hardware takes {lowest} to {lowest + mask}"
                )
        bits = bits & ~(mask << field.offset) | (int(value) & mask) << field.offset
    return bits
