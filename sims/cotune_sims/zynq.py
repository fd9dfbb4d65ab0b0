"""A Zynq's fabric with the real top level in it. Only the cells PS7 and BUFG are stand-ins."""

from ctypes import c_bool, c_char_p, c_int64, c_uint, c_uint32, c_uint64, c_void_p

import numpy as np
from amaranth import Shape
from amaranth.lib.wiring import In

from cotune_bitstreams.shell.registers import TOP_MODULE
from cotune_bitstreams.zynq.gp0 import BASE_ADDRESS, SLAVE_PINS
from cotune_bitstreams.zynq.ps7 import INPUT_BITS
from cotune_bitstreams.zynq.top import GP0_PREFIX, hp0_pin
from cotune_hw import axi3
from cotune_hw.bus import MemoryTiming
from cotune_sims.build import BENCH_MODULE, build_board
from cotune_sims.native import Functions, NativeModel

DDR_BYTES = 512 << 20
GP0_ADDRESSES = range(BASE_ADDRESS, 2 * BASE_ADDRESS)

_FUNCTIONS: Functions = {
    "create": (c_void_p, [c_void_p, c_uint64, c_uint, c_uint]),
    "failure": (c_char_p, []),
    "hold_fabric_reset": (None, [c_bool]),
    "advance": (c_int64, [c_uint64]),
    "read": (c_int64, [c_uint32]),
    "write": (c_int64, [c_uint32, c_uint32]),
}


class SimulatedZynq(NativeModel):
    """The fabric just after a bitstream of `verilog` (soc.v and top.v, joined) has been loaded.

    All addresses are physical. Time passes only in `advance` and in accesses over GP0, which raise
    `SimulationError` if the hardware breaks a rule of either bus. `ddr` is the memory itself, from
    address 0, and costs nothing unused; passing an earlier one is like loading a new bitstream.
    One thread at a time may call it.
    """

    def __init__(self, verilog: str, timing: MemoryTiming, ddr: np.ndarray | None = None) -> None:
        self.ddr = np.zeros(DDR_BYTES, np.uint8) if ddr is None else ddr
        memory = (self.ddr.ctypes.data, self.ddr.nbytes)
        delays = (timing.latency_cycles, timing.bursts_in_flight)
        super().__init__(build_board(verilog + _bench(), "zynq.cpp"), _FUNCTIONS, *memory, *delays)

    def read32(self, address: int) -> int:
        return self._call("read", _on_gp0(address))

    def write32(self, address: int, value: int) -> None:
        self._call("write", _on_gp0(address), value)

    def advance(self, cycles: int) -> None:
        self._call("advance", cycles)

    def hold_fabric_reset(self, held: bool) -> None:
        """Drives FCLKRESETN, as Linux does through FPGA_RST_CTRL. It starts released."""
        self._call("hold_fabric_reset", held)


def _on_gp0(address: int) -> int:
    if address not in GP0_ADDRESSES or address % 4:
        raise ValueError(f"{address:#x} is not the address of a word on GP0")
    return address


def _bench() -> str:
    """A module around the top level, whose ports reach into a PS7 that is only wires."""
    wires = [(f"gp0_{name}", GP0_PREFIX + name.upper(), pin) for name, pin in SLAVE_PINS.items()]
    wires += [(name, hp0_pin(name), pin) for name, pin in axi3.MASTER_PINS.items()]
    bench_ports = ["input clk", "input fabric_reset"]
    cell_ports = [f"input [{bits - 1}:0] {name}" for name, bits in INPUT_BITS.items()]
    cell_ports += ["output [3:0] FCLKCLK", "output [3:0] FCLKRESETN"]
    links = ["top.ps7.FCLKCLK = {3'b0, clk}", "top.ps7.FCLKRESETN = {4{~fabric_reset}}"]
    for port, cell_port, pin in wires:
        bits = f"[{Shape.cast(pin.shape).width - 1}:0]"
        if pin.flow == In:
            bench_ports.append(f"input {bits} {port}")
            cell_ports.append(f"output {bits} {cell_port}")
            links.append(f"top.ps7.{cell_port} = {port}")
        else:
            bench_ports.append(f"output {bits} {port}")
            links.append(f"{port} = top.ps7.{cell_port}")
    return "\n".join(
        [
            "module BUFG(input I, output O); assign O = I; endmodule",
            f"module PS7({', '.join(cell_ports)}); endmodule",
            f"module {BENCH_MODULE}({', '.join(bench_ports)});",
            f"{TOP_MODULE} top();",
            *(f"assign {link};" for link in links),
            "endmodule\n",
        ]
    )
