"""An ECP5 with the real top level in it, seen from its serial line. Only the PLL is a stand-in."""

import ctypes
from ctypes import c_char_p, c_double, c_uint64, c_void_p

from cotune_bitstreams.shell.registers import TOP_MODULE
from cotune_sims.build import BENCH_MODULE, build_board
from cotune_sims.native import Functions, NativeModel

_POWER_ON_CYCLES = 64
_FUNCTIONS: Functions = {
    "create": (c_void_p, [c_double]),
    "unsent": (c_uint64, []),
    "send": (None, [c_char_p, c_uint64]),
    "advance": (c_uint64, [c_uint64, c_char_p]),
}
# The bench feeds the oscillator's pin with the clock that the PLL would make.
_BENCH = f"""
module EHXPLLL #(
    parameter CLKI_DIV = 1, CLKFB_DIV = 1, CLKOP_DIV = 1, CLKOP_CPHASE = 0,
    parameter CLKOP_ENABLE = "", FEEDBK_PATH = "",
    parameter CLKOS_DIV = 1, CLKOS_CPHASE = 0, CLKOS_ENABLE = ""
) (
    input CLKI, CLKFB, RST, STDBY, PLLWAKESYNC, ENCLKOP,
    input PHASESEL0, PHASESEL1, PHASEDIR, PHASESTEP, PHASELOADREG,
    output CLKOP, CLKOS, LOCK
);
    reg [4:0] age = 0;
    always @(posedge CLKI) age <= age + !LOCK;
    assign CLKOP = CLKI, CLKOS = CLKI, LOCK = age[4];
endmodule

module {BENCH_MODULE}(input clk, input rx, output tx);
    {TOP_MODULE} top(.oscillator(clk), .rx(rx), .tx(tx));
endmodule
"""


class SimulatedEcp5(NativeModel):
    """The FPGA just after a bitstream of `verilog` (soc.v and top.v, joined) has been loaded.

    Time passes only in `advance`. One thread at a time may call it.
    """

    def __init__(self, verilog: str, clock_mhz: float, baud: float) -> None:
        library = build_board(verilog + _BENCH, "uart.cpp")
        super().__init__(library, _FUNCTIONS, clock_mhz * 1e6 / baud)
        self.advance(_POWER_ON_CYCLES)

    @property
    def is_sending(self) -> bool:
        return self._call("unsent") > 0

    def send(self, data: bytes) -> None:
        """Queues bytes for the line, which takes them at its own rate."""
        self._call("send", data, len(data))

    def advance(self, cycles: int) -> bytes:
        """Returns what the board sent meanwhile."""
        received = ctypes.create_string_buffer(cycles)
        size = self._call("advance", cycles, received)
        return received.raw[:size]
