"""The routes that cotune ships cover what it may recommend on a Zynq-7020."""

import pytest

from cotune.cotuner.choices import read_designs, read_target
from cotune.cotuner.clock_evidence import ClockEvidence
from cotune.cotuner.cores import extended_cores
from cotune.cotuner.screening import screen
from cotune.cotuner.workload import Workload
from cotune.progress import silent
from cotune.readers import read_board, read_network
from cotune_bitstreams.resources import base_resources
from cotune_hw.config import CoreConfig
from tests.conftest import ROOT

BOARD = read_board("pynq-z2")
PLAIN = (CoreConfig(), CoreConfig("rv32imf"))


@pytest.mark.parametrize(
    "core", [it for plain in PLAIN for it in (plain, *extended_cores(plain))], ids=str
)
def test_each_core_that_fits_the_chip_has_a_route_at_the_boards_clock(core):
    fits = base_resources(core, BOARD.fpga_family).lut <= BOARD.resources.lut
    clock = ClockEvidence().clock(BOARD, core, "none", {})
    assert (clock.mhz, clock.basis) == (100, "estimated" if fits else "assumed")


@pytest.mark.parametrize(
    ("example", "dtype"), [("cnn", "int8"), ("cnn", "float32"), ("roberts_shrinking", "float32")]
)
def test_each_screened_design_is_made_of_parts_that_route_at_the_boards_clock(example, dtype):
    workload = Workload(read_network(ROOT / "examples" / f"{example}.yaml", dtype))
    target = read_target(workload, BOARD.name, None, None)
    screenings = screen(workload, target, read_designs(["best"]), True, silent, samples_steps=True)
    clocks = {accelerator.clock for it in screenings for accelerator, *_ in it.options}
    assert {(it.mhz, it.basis) for it in clocks} == {(100, "estimated")}
