"""The top level: the system, block RAM for its main memory, and a UART bridge to both."""

from dataclasses import replace

from amaranth import ClockDomain, ClockSignal, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from cotune_bitstreams.board import Board, Bridge
from cotune_bitstreams.ecp5.block_memory import BlockMemory, check_memory
from cotune_bitstreams.ecp5.bridge import UartBridge
from cotune_bitstreams.ecp5.uart import Uart, check_bit_time
from cotune_bitstreams.fabrics.ecp5_pll import Pll
from cotune_bitstreams.shell.rtl import Rtl, export_rtl
from cotune_bitstreams.shell.supervisor import Supervisor
from cotune_bitstreams.shell.system import System
from cotune_hw.config import CoreConfig, SocConfig


def ecp5_rtl(config: SocConfig, board: Board) -> Rtl:
    return export_rtl(config, lambda design: Ecp5Top(design, board, config.core), board)


def bridge_of(board: Board) -> Bridge:
    if board.bridge is None:
        raise ValueError(f"the board {board.name} has no `bridge`, which an ECP5 build needs")
    return board.bridge


def high_ports(bridge: Bridge) -> dict[str, str]:
    """The top level's outputs that are always 1, and their pins."""
    return {f"high_{pin.lower()}": pin for pin in bridge.high_pins}


def as_built(board: Board) -> Board:
    """The board at the fastest clock that its PLL can make without exceeding its own.

    Raises `ValueError` if the top level cannot be built for it.
    """
    bridge = bridge_of(board)
    pll = Pll.at_most(bridge.oscillator_mhz, board.clock_mhz)
    check_bit_time(pll.output_mhz * 1e6 / bridge.baud)
    check_memory(board.memory_bytes, board.memory)
    return replace(board, clock_mhz=pll.output_mhz)


class Ecp5Top(wiring.Component):
    """Everything is in reset until the PLL has locked."""

    def __init__(self, design: int, board: Board, core: CoreConfig) -> None:
        self._design, self._board, self._core = design, board, core
        ports = {"oscillator": In(1), "rx": In(1, init=1), "tx": Out(1, init=1)}
        super().__init__(ports | dict.fromkeys(high_ports(bridge_of(board)), Out(1)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        board, link = self._board, bridge_of(self._board)
        pll, locked = Pll.at_most(link.oscillator_mhz, board.clock_mhz), Signal()
        m.domains.sync = domain = ClockDomain()
        m.submodules.pll = pll.cell(self.oscillator, ClockSignal(), locked)
        m.submodules.lock = FFSynchronizer(~locked, domain.rst, init=1, stages=8)

        m.submodules.uart = uart = Uart(pll.output_mhz * 1e6 / link.baud)
        m.submodules.bridge = bridge = UartBridge(board.memory_bytes)
        m.submodules.supervisor = supervisor = Supervisor(self._design, board.memory_bytes)
        m.submodules.system = system = System(self._core)
        m.submodules.memory = memory = BlockMemory(board.memory_bytes, board.memory)
        m.d.comb += [uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        m.d.comb += [getattr(self, port).eq(1) for port in high_ports(link)]
        wiring.connect(m, uart.received, bridge.received)
        wiring.connect(m, bridge.send, uart.send)
        wiring.connect(m, bridge.registers, supervisor.bus)
        wiring.connect(m, bridge.memory, memory.host)
        wiring.connect(m, supervisor.system, system.control)
        wiring.connect(m, system.read, memory.read)
        wiring.connect(m, system.write, memory.write)
        return m
