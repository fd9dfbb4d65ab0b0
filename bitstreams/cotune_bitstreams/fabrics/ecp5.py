"""Lattice ECP5."""

from math import ceil

from cotune_bitstreams.board import Resources
from cotune_bitstreams.fabrics.base import Fabric, Ram, block_shapes
from cotune_bitstreams.fabrics.ecp5_pll import Pll

ECP5 = Fabric(
    name="ecp5",
    toolchain="trellis",
    script=("synth_ecp5 -run :check", "tee -q -o cells.json stat -json"),
    cells={
        "LUT4": Resources(lut=1),
        "CCU2C": Resources(lut=2),
        "TRELLIS_DPR16X4": Resources(lut=6),  # four hold the bits and two decode writes
        "TRELLIS_FF": Resources(ff=1),
        "MULT18X18D": Resources(dsp=1),
        "DP16KD|PDPW16KD": Resources(bram=1),
        r"PFUMX|L6MUX21|\$scopeinfo": Resources(),
    },
    block_bytes=2048,
    block_rams=block_shapes(16384, (1, 2, 4, 9, 18, 36), cost=128, bram=1),
    lut_rams=[Ram(4, 16, 4, Resources(lut=6))],
    product_dsps=lambda wide, narrow, _: ceil(wide / 18) * ceil(narrow / 18) if narrow > 1 else 0,
    packs_int8=False,
    pll=Pll.at_most,
)
