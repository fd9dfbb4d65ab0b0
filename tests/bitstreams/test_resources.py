import pytest

from benchmarks.fit_resources import Point, fit_coefficients
from cotune_bitstreams import synthesis
from cotune_bitstreams.board import Resources
from cotune_bitstreams.mapping import memory_resources, multiplier_dsps
from cotune_bitstreams.resources import Structure, base_resources, predict, slot_resources
from cotune_hw.config import CoreConfig

COEFFICIENTS = {"constant": {"lut": 100, "ff": 10}, "lanes": {"lut": 2.5, "ff": 0}}


def test_features_give_luts_and_flip_flops_and_blocks_are_counted():
    structure = Structure({"lanes": 8}, dsp=3, bram=1.5)
    assert predict(COEFFICIENTS, structure) == Resources(lut=120, ff=10, dsp=3, bram=1.5)


def test_a_model_fitted_to_other_features_is_refused():
    with pytest.raises(ValueError, match="refit"):
        predict(COEFFICIENTS, Structure({"lanes": 8, "taps": 9}, dsp=0, bram=0))
    with pytest.raises(LookupError, match="other-int8-xc7"):
        slot_resources("other", "int8", "xc7", Structure({}, dsp=0, bram=0))


@pytest.mark.parametrize(("fpga_family", "block_kib"), [("xc7", 4), ("ecp5", 2)])
def test_the_default_core_needs_no_yosys(monkeypatch, fpga_family, block_kib):
    monkeypatch.delattr(synthesis, "synthesize")
    core = CoreConfig()
    cache_kib = (core.instruction_cache_bytes + core.data_cache_bytes) // 1024
    assert base_resources(core, fpga_family).bram == cache_kib / block_kib


def test_blocks_have_their_data_sheet_sizes():
    assert memory_resources(72, 512, "xc7") == Resources(bram=1)
    assert memory_resources(18, 1024, "xc7") == Resources(bram=0.5)
    assert memory_resources(72, 512, "ecp5") == Resources(bram=2)
    assert memory_resources(6, 32, "xc7") == Resources(lut=4)
    assert memory_resources(6, 32, "xc7", style="block") == Resources(bram=0.5)
    assert [multiplier_dsps(25, 18, family) for family in ("xc7", "ecp5")] == [1, 2]


def test_the_fit_recovers_coefficients_and_keeps_them_non_negative():
    points = []
    for lanes, taps in [(1, 1), (2, 9), (8, 4), (4, 25), (16, 1)]:
        measured = {"lut": 100 + 30 * lanes + 7 * taps, "ff": 500 + 20 * lanes - taps}
        structure = Structure({"lanes": lanes, "taps": taps}, dsp=0, bram=0)
        points.append(Point(None, structure, {"resources": measured}))
    fitted = fit_coefficients(points)
    assert [each["lut"] for each in fitted.values()] == pytest.approx([100, 30, 7])
    assert fitted["taps"]["ff"] == 0
