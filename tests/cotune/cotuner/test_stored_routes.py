"""The routes that cotune ships cover what it may recommend on a Zynq-7020."""

import pytest

from cotune.cotuner.clock_evidence import ClockEvidence
from cotune.cotuner.cores import extended_cores
from cotune.readers import read_board
from cotune_bitstreams.resources import base_resources
from cotune_hw.config import CoreConfig

BOARD = read_board("pynq-z2")
PLAIN = (CoreConfig(), CoreConfig("rv32imf"))


@pytest.mark.parametrize(
    "core", [it for plain in PLAIN for it in (plain, *extended_cores(plain))], ids=str
)
def test_each_core_that_fits_the_chip_has_a_route_at_the_boards_clock(core):
    fits = base_resources(core, BOARD.fpga_family).lut <= BOARD.resources.lut
    clock = ClockEvidence().clock(BOARD, core, "none", {})
    assert (clock.mhz, clock.basis) == (100, "estimated" if fits else "assumed")
