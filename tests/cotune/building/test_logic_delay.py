"""An accelerator's own logic limits the clock too."""

from dataclasses import replace

import pytest

import cotune
from cotune.building import clocks
from cotune.cotuner.candidate import Accelerator
from cotune.cotuner.choices import read_target
from cotune.families.plugins import load_families
from cotune.readers import read_network
from cotune_sw.operators import DType
from tests.cotune.families.plugins import MAXIMUM

POOL = "input: {height: 4, width: 4, channels: 8}\nlayers: [{type: maxpool, kernel: 2}]"


@pytest.mark.slow
def test_a_plugin_is_held_to_its_delay_in_yosys(write, monkeypatch):
    families = load_families(MAXIMUM)
    target = read_target(read_network(write(POOL)), "pynq-z2", None, None, families)
    (design,) = families["maximum"].designs([], DType.INT8, "xc7", "")
    monkeypatch.setattr(clocks, "base_delay_ps", lambda core: 1)  # so that the plug-in decides

    def check(clock_mhz):
        faster = target.on(replace(target.board, clock_mhz=clock_mhz))
        clocks.check_system_clock(faster, Accelerator("maximum", "maximum", design), 100)

    check(101)
    with pytest.raises(cotune.InputError, match="maximum cannot run at 1000 MHz"):
        check(1000)
