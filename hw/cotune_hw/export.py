"""Verilog from Amaranth components."""

from amaranth.back import verilog
from amaranth.lib import wiring


def to_verilog(component: wiring.Component, name: str) -> str:
    """The component as module `name`. The same component gives the same text on any machine."""
    return verilog.convert(component, name=name, emit_src=False, strip_internal_attrs=True)
