"""The shared library that simulates one system."""

from importlib import resources
from pathlib import Path

from cotune_hw.config import SocConfig
from cotune_hw.export import SOC_MODULE, soc_verilog
from cotune_sims.verilate import Recipe, build_binary


def build_model(config: SocConfig, *, trace: bool = False) -> Path:
    """The library's path. It is built unless the cache holds one for the same Verilog."""
    description = f"{config.core} with {config.slot or 'an empty slot'}"
    folder = resources.files("cotune_sims") / "cpp"
    recipe = Recipe(
        binary_name="model.so",
        sources={name: (folder / name).read_text("utf-8") for name in ("ddr.h", "harness.cpp")},
        optimisation=["-O1" if trace else "-O2", f"-DUNIT_CLOCK={config.core.has_unit_clock:d}"],
        trace=trace,
        link_flags=["-shared"],
    )
    return build_binary(soc_verilog(config), SOC_MODULE, recipe, description)
