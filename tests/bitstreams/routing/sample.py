"""A small design whose longest path nextpnr does not see, and a stored route of it.

`python -m tests.bitstreams.routing.sample` routes it again, into stored/.
"""

import gzip
import json
import shutil
import tempfile
from pathlib import Path

import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from cotune.progress import silent
from cotune_bitstreams.routing import harness, nextpnr
from cotune_bitstreams.routing.processes import follow
from cotune_bitstreams.routing.scripts import export
from cotune_bitstreams.routing.timing import Circuit
from cotune_bitstreams.synthesis import SynthesisError
from cotune_hw.export import to_verilog

STORED = Path(__file__).with_name("stored")
PACKED = STORED / f"{export.PACKED_FILE}.gz"


class Lookup(wiring.Component):
    """A block RAM straight into an unregistered multiplier, and a counter beside them."""

    address: In(10)
    word: In(16)
    write: In(1)
    product: Out(4)
    count: Out(20)

    def elaborate(self, platform):
        m = Module()
        m.submodules.table = table = memory.Memory(shape=16, depth=1024, init=[])
        into, out_of = table.write_port(), table.read_port()
        whole = Signal(32)
        m.d.comb += [into.addr.eq(self.address), into.data.eq(self.word), into.en.eq(self.write)]
        m.d.comb += [out_of.addr.eq(self.count), whole.eq(out_of.data * (self.word + 1)[:16])]
        m.d.sync += self.product.eq(Cat(whole[byte : byte + 8].xor() for byte in range(0, 32, 8)))
        m.d.sync += self.count.eq(self.count + 1)
        return m


def circuit():
    verilog = to_verilog(harness.BetweenRegisters(Lookup()), "top")
    return Circuit({"top.v": verilog}, "top", harness.PART, harness.CONSTRAINTS)


def find_router():
    try:
        return nextpnr.Router.find()
    except SynthesisError as error:
        pytest.skip(str(error))


def routed_now(router):
    """The netlist, and the router's folder."""
    sample = circuit()
    netlist = nextpnr.synthesized(sample.sources, sample.top, silent)
    where = (sample.part, sample.constraints)
    return netlist, nextpnr.routed(router, netlist, *where, 100, 1, silent)


def packed_in_a_corner(router, netlist):
    """All of the chip's sites would take a megabyte."""
    with tempfile.TemporaryDirectory() as name:
        folder, sample = Path(name), circuit()
        command = nextpnr.command_for(router, netlist, sample.part, sample.constraints, folder)
        follow("nextpnr", [*command, "--run", export.__file__], folder / "log")
        packed = json.loads((folder / export.PACKED_FILE).read_bytes())
    packed["bels"] = [bel for bel in packed["bels"] if bel[2] > 150 and bel[3] < 22]
    return json.dumps(packed).encode()


if __name__ == "__main__":
    netlist, folder = routed_now(router := nextpnr.Router.find())
    PACKED.write_bytes(gzip.compress(packed_in_a_corner(router, netlist), mtime=0))
    for path in (netlist, folder / nextpnr.DELAYS, folder / nextpnr.REPORT, folder / nextpnr.LOG):
        shutil.copy(path, STORED)
