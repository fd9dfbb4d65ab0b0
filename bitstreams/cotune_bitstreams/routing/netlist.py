"""A synthesised netlist, and the names that its cells have in the Amaranth sources."""

import json
import re
from collections.abc import Mapping
from typing import Any

# Yosys names no flip-flop after its signal. Once run before flattening, this marks the signals
# that are registers, and so tells each from the ports and wires that are joined to it.
MARK_REGISTERS = "proc; setattr -set register 1 t:$dff t:$adff %u %co:+[Q] w:* %i"

_BLOCK = re.compile(r"RAM|DSP|PS7|DP16|DPR16|PDPW|MULT18")  # named after the cell, not its output
_MADE_UP = re.compile(r"(^|\.)(\\?\$|_\d+_$)|\.\d+\.\d+\.")
_ADDED_BY_PACKER = re.compile(r"(/|\$split\$|\$intcell|\$CCU2_|\$DPRAM_|\$RAMW_).*")
_ADDED_BY_YOSYS = re.compile(r"\.(\d+\.\d+|genblk\d).*|\$.*")

# nextpnr searches a box around a net's cells, and takes seconds to give up on it. A pin of the
# processing system may meet the fabric some rows outside that box.
_BESIDE_PROCESSORS = {"router2/bbMargin/y": "16"}


class Netlist:
    """The top module of Yosys's `write_json`."""

    def __init__(self, text: str | bytes) -> None:
        modules = json.loads(text)["modules"].values()
        (top,) = (module for module in modules if "top" in module["attributes"])
        self.cells: Mapping[str, Any] = top["cells"]
        self._signals: dict[int, str] = {}
        self._outermost: dict[int, str] = {}
        named = [(name, net) for name, net in top["netnames"].items() if _is_ours(name, net)]
        # The best name is written last: a register's own, and then the innermost.
        named.sort(key=lambda it: ("register" in it[1]["attributes"], it[0].count(".")))
        for name, net in named:
            self._outermost |= {bit: name for bit in net["bits"] if bit not in self._outermost}
            for index, bit in enumerate(net["bits"]):
                self._signals[bit] = f"{name}[{index}]" if len(net["bits"]) > 1 else name

    def origin(self, placed_cell: str) -> str:
        """The cell that the router made this one of."""
        return placed_cell if placed_cell in self.cells else _ADDED_BY_PACKER.sub("", placed_cell)

    def clock_name(self, buffer: str) -> str:
        """Of the net that a clock buffer drives."""
        bits = self._output_bits(self.cells[buffer]) if buffer in self.cells else ()
        return next((self._outermost[bit] for bit in bits if bit in self._outermost), buffer)

    def label(self, placed_cell: str) -> str:
        kind = self.cells.get(self.origin(placed_cell), {}).get("type", "cell")
        return self.source_name(placed_cell) or f"an unnamed {kind}"

    def source_name(self, placed_cell: str) -> str:
        """Of the signal that it drives, or of its memory or multiplier. Most LUTs have none."""
        name = self.origin(placed_cell)
        if (cell := self.cells.get(name)) is None:
            return ""
        if _BLOCK.search(cell["type"]):
            path = name.removeprefix("$flatten").replace("\\", "")
            return f"{_ADDED_BY_YOSYS.sub('', path).rstrip('.')} ({cell['type']})".strip()
        bits = self._output_bits(cell)
        return next((self._signals[bit] for bit in bits if bit in self._signals), "")

    @staticmethod
    def _output_bits(cell: Mapping[str, Any]) -> list[int]:
        outputs = (port for port, way in cell["port_directions"].items() if way == "output")
        return [bit for port in outputs for bit in cell["connections"].get(port, ())]


def for_router(text: bytes) -> bytes:
    """The same circuit, with what spares the router work.

    The C input of each DSP is held high if its adder never takes it, which needs no wire. Yosys
    grounds those 48 pins, as nextpnr does open ones, and each must then be routed.
    """
    design = json.loads(text)
    for module in design["modules"].values():
        for cell in module["cells"].values():
            if cell["type"] == "DSP48E1" and not _may_add_c(ports := cell["connections"]):
                ports["C"] = ["1"] * len(ports["C"])
            elif cell["type"] == "PS7":
                module["settings"] = _BESIDE_PROCESSORS
    return json.dumps(design).encode()


def _may_add_c(ports: Mapping[str, list[int | str]]) -> bool:
    """A constant is a string here. OPMODE's Y and Z fields choose C with 11 and 011."""
    mode = ports["OPMODE"]
    can_be_y = "0" not in mode[2:4]
    can_be_z = "0" not in mode[4:6] and mode[6] != "1"
    return can_be_y or can_be_z or set(ports["C"]) != {"0"}


def _is_ours(name: str, net: Mapping[str, Any]) -> bool:
    """Amaranth numbers a repeated name, as in `valid$3`, and calls its temporaries `$3`."""
    return not (net["hide_name"] or _MADE_UP.search(name))
