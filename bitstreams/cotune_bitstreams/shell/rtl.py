"""All the Verilog of one bitstream."""

from collections.abc import Callable
from dataclasses import dataclass

from amaranth.lib import wiring

from cotune_bitstreams.shell.registers import TOP_MODULE, design_hash
from cotune_hw.config import SocConfig
from cotune_hw.export import soc_verilog, to_verilog

SOC_FILE, TOP_FILE = "soc.v", "top.v"


@dataclass(frozen=True)
class Rtl:
    """The system, a board's top level around it, and what its design registers read as."""

    soc: str
    top: str
    design: int

    @property
    def files(self) -> dict[str, str]:
        return {SOC_FILE: self.soc, TOP_FILE: self.top}


def export_rtl(config: SocConfig, top: Callable[[int], wiring.Component], *settings: object) -> Rtl:
    """`top` takes the design's hash. `settings` is whatever else decides the bitstream."""
    soc = soc_verilog(config)
    design = design_hash(soc, to_verilog(top(0), TOP_MODULE), *settings)
    return Rtl(soc, to_verilog(top(design), TOP_MODULE), design)
