"""The top level: control on GP0, main memory on HP0, and both on the first fabric clock."""

from amaranth import ClockDomain, ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer

from cotune_bitstreams.board import Board
from cotune_bitstreams.shell.supervisor import Supervisor
from cotune_bitstreams.shell.system import System
from cotune_bitstreams.zynq.gp0 import SLAVE_PINS, Gp0
from cotune_bitstreams.zynq.ps7 import ps7_cell
from cotune_bitstreams.zynq.window import Window
from cotune_hw import axi3
from cotune_hw.config import CoreConfig

GP0_PREFIX, HP0_PREFIX = "MAXIGP0", "SAXIHP0"


class ZynqTop(wiring.Component):
    """It has no ports. Its own registers are never reset: they start as the bitstream sets them."""

    def __init__(self, design: int, board: Board, core: CoreConfig) -> None:
        self._design, self._core = design, core
        super().__init__({})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain(reset_less=True)
        m.submodules.gp0 = gp0 = Gp0()
        m.submodules.supervisor = supervisor = Supervisor(self._design)
        m.submodules.system = system = System(self._core)
        m.submodules.window = window = Window()
        wiring.connect(m, gp0.registers, supervisor.bus)
        wiring.connect(m, supervisor.system, system.control)
        wiring.connect(m, system.read, window.read)
        wiring.connect(m, system.write, window.write)
        m.d.comb += [window.first_page.eq(supervisor.first_page), window.pages.eq(supervisor.pages)]
        hp0 = wiring.Signature(axi3.MASTER_PINS).create(path=("hp0",))
        axi3.connect_pins(m, hp0, window.memory_read, window.memory_write)

        clocks, resets_n = Signal(4), Signal(4)
        m.submodules.clock_buffer = Instance("BUFG", i_I=clocks[0], o_O=ClockSignal())
        m.submodules.fabric_reset = FFSynchronizer(~resets_n[0], supervisor.hold, init=1)
        pins = {"FCLKCLK": clocks, "FCLKRESETN": resets_n}
        pins |= {f"{port}ACLK": ClockSignal() for port in (GP0_PREFIX, HP0_PREFIX)}
        pins |= {GP0_PREFIX + name.upper(): getattr(gp0, name) for name in SLAVE_PINS}
        pins |= {hp0_pin(name): getattr(hp0, name) for name in axi3.MASTER_PINS}
        m.submodules.ps7 = ps7_cell(pins)
        return m


def hp0_pin(name: str) -> str:
    """The processing system's name for one of `axi3.MASTER_PINS`."""
    return HP0_PREFIX + name.removeprefix(axi3.PREFIX).upper()
