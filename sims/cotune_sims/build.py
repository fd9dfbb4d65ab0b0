"""The shared library that simulates one system."""

from importlib import resources
from pathlib import Path

from cotune_hw.config import SocConfig
from cotune_hw.export import SOC_MODULE, soc_verilog
from cotune_sims.verilate import Recipe, build_binary


def build_model(config: SocConfig, *, trace: bool = False) -> Path:
    """The library's path. It is built unless the cache holds one for the same Verilog."""
    description = f"{config.core.isa} with {config.slot or 'an empty slot'}"
    recipe = harness_recipe(trace, large=config.slot is not None)
    return build_binary(soc_verilog(config), SOC_MODULE, recipe, description)


def harness_recipe(trace: bool, *, large: bool = False) -> Recipe:
    """How to build the C++ harness around a module with the system's pins.

    A `large` one is cut into short functions and optimised less, which compiles five times as
    fast; it runs few cycles, where a system with an empty slot runs many.
    """
    folder = resources.files("cotune_sims") / "cpp"
    sources = {name: (folder / name).read_text("utf-8") for name in ("ddr.h", "harness.cpp")}
    return Recipe(
        binary_name="model.so",
        sources=sources,
        optimisation=["-O1" if trace or large else "-O2"],
        verilator_flags=["--output-split-cfuncs", "300"] if large else [],
        trace=trace,
        link_flags=["-shared"],
    )
