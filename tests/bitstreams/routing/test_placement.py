"""cotune's placer: on a stored design, and held to nextpnr's own check of each slice."""

import gzip
import json
import random
from collections import defaultdict

import pytest
from amaranth import Cat, Instance, Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from cotune.progress import silent
from cotune_bitstreams.routing import harness
from cotune_bitstreams.routing.netlist import Netlist
from cotune_bitstreams.routing.nextpnr import synthesized
from cotune_bitstreams.routing.placing.placer import placement
from cotune_bitstreams.routing.scripts import export
from cotune_bitstreams.routing.timing import Circuit, route
from cotune_bitstreams.synthesis import SynthesisError
from cotune_hw.export import to_verilog
from cotune_hw.slot.multiplier import pumped_sums
from cotune_hw.slot.pipeline import delay
from tests.bitstreams.routing.sample import PACKED, find_router

TERMS = 5


@pytest.fixture(scope="module")
def packed():
    return json.loads(gzip.decompress(PACKED.read_bytes()))


def placed(packed, seed=1):
    """Each cell's kind of bel, and its x, y and z."""
    bels = {name: (kind, x, y, z) for name, kind, x, y, z, _ in packed["bels"]}
    chosen = placement(json.dumps(packed).encode(), seed, silent)
    return {cell: bels[bel] for cell, bel in chosen.items()}


def wire_length(packed, bels):
    tiles = defaultdict(list)
    for name, (_, x, y, _) in bels.items():
        cell = packed["cells"][name]
        for net in (*cell["inputs"].values(), *cell["outputs"].values()):
            tiles[net].append((x, y))
    return sum(max(axis) - min(axis) for it in tiles.values() for axis in zip(*it, strict=True))


def test_every_cell_has_a_bel_of_its_own_kind_to_itself(packed):
    bels = placed(packed)
    kinds = {name: cell["kind"] for name, cell in packed["cells"].items()}
    wanted = {name: kind for name, kind in kinds.items() if kind in export.PLACED_KINDS}
    assert {name: bel[0] for name, bel in bels.items()} == wanted
    assert len(set(bels.values())) == len(bels)


def test_a_carry_goes_to_the_slice_above(packed):
    bels, cells = placed(packed), packed["cells"]
    givers = {cell["outputs"].get("CO3"): name for name, cell in cells.items()}
    links = [(givers[it["inputs"]["CIN"]], n) for n, it in cells.items() if "CIN" in it["inputs"]]
    assert len(links) > 4
    for below, above in links:
        kind, x, y, z = bels[below]
        assert bels[above] == (kind, x, y - 1, z)


def test_a_slices_flip_flops_share_their_controls(packed):
    controls = defaultdict(set)
    for name, (kind, x, y, z) in placed(packed).items():
        if kind == export.FLIP_FLOP:
            inputs = packed["cells"][name]["inputs"]
            controls[x, y, z // 64].add((inputs["CK"], inputs["CE"], inputs["SR"]))
    assert len(set().union(*controls.values())) > 1
    assert {len(it) for it in controls.values()} == {1}


def test_wires_are_far_shorter_than_with_the_same_bels_shuffled(packed):
    bels = placed(packed)
    shuffled = dict(zip(bels, random.Random(0).sample(list(bels.values()), len(bels)), strict=True))
    assert wire_length(packed, bels) < wire_length(packed, shuffled) / 2


def test_the_seed_alone_decides(packed):
    assert placed(packed, 2) == placed(packed, 2) != placed(packed, 3)


def test_a_design_that_is_too_large_is_refused(packed):
    def is_kept(kind, x, y):
        return kind in (export.DSP, export.HALF_RAM, export.RAM) or (x, y) in first_tiles

    first_tiles = sorted({(x, y) for _, kind, x, y, *_ in packed["bels"] if kind == export.LUT})[:8]
    with pytest.raises(SynthesisError, match="the chip has no room for the design"):
        placed({**packed, "bels": [it for it in packed["bels"] if is_kept(*it[1:4])]})


def wide_mux(m, kind, select, choices):
    chosen = Signal()
    m.submodules += Instance(kind, i_S=select, i_I0=choices[0], i_I1=choices[1], o_O=chosen)
    return chosen


class EveryKindOfCell(wiring.Component):
    """Memories of each shape that Yosys builds from LUTs, shift registers and wide multiplexers."""

    address: In(8)
    other: In(8)
    word: In(32)
    write: In(1)
    results: Out(31)

    def elaborate(self, platform):
        m = Module()
        parities = [self.word[at : at + 5].xor() for at in range(0, 30, 5)]
        sevens = [wide_mux(m, "MUXF7", self.other[0], parities[at:]) for at in (0, 2, 4)]
        results = [wide_mux(m, "MUXF8", self.other[1], sevens), sevens[2], self.word < self.other]
        two_ports = [(*it, self.other) for it in ((32, 6), (64, 3), (32, 1), (64, 1), (128, 1))]
        for depth, width, read_address in (
            *two_ports,
            (128, 2, self.address),
            (256, 1, self.address),
        ):
            m.submodules += (table := memory.Memory(shape=width, depth=depth, init=[]))
            into, out_of = table.write_port(), table.read_port(domain="comb")
            m.d.comb += [into.addr.eq(self.address), into.data.eq(self.word)]
            m.d.comb += [into.en.eq(self.write), out_of.addr.eq(read_address)]
            results.append(out_of.data)
        for length in (8, 20):
            shifted = Signal(length, reset_less=True)
            m.d.sync += shifted.eq(Cat(self.word[length] ^ self.write, shifted))
            results.append(shifted[-1])
        m.d.sync += self.results.eq(Cat(*results, self.word[:10] + self.other))
        return m


class PumpedChain(wiring.Component):
    items: In(8).array(TERMS)
    weights: In(8).array(TERMS, 4)
    sums: Out(20).array(4)

    def elaborate(self, platform):
        m = Module()
        weights = [[delay(m, it) for it in place] for place in self.weights]
        sums = pumped_sums(m, weights, [delay(m, it) for it in self.items])
        m.d.comb += [port.eq(it) for port, it in zip(self.sums, sums, strict=True)]
        return m


def circuit_of(block, pumped_mhz=None):
    verilog = to_verilog(harness.BetweenRegisters(block, pumped_mhz), "top")
    return Circuit({"top.v": verilog}, "top", harness.PART, harness.CONSTRAINTS)


@pytest.mark.slow
def test_nextpnr_accepts_and_routes_every_kind_of_cell():
    circuit = circuit_of(EveryKindOfCell())
    assert route(find_router(), circuit, 100, 1, silent).mhz > 200
    netlist = synthesized(circuit.sources, circuit.top, silent)
    kinds = {it["type"] for it in Netlist(gzip.decompress(netlist.read_bytes())).cells.values()}
    assert kinds >= {"RAM32M", "RAM64M", "RAM128X1D", "SRL16E", "SRLC32E", "MUXF7", "MUXF8"}


@pytest.mark.slow
def test_a_pumped_chain_routes_with_both_clocks():
    timing = route(find_router(), circuit_of(PumpedChain(), 125), 125, 1, silent)
    assert {path.ratio for path in timing.by_clock.values()} == {1, 2}
    assert timing.mhz >= 110
