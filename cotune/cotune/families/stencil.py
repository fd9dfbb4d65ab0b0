"""The streaming stencil family."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Any

from cotune.families.base import Estimate, Sweep
from cotune.families.parameters import named_numbers, whole_number
from cotune.families.stencil_resources import stencil_structure, stencil_sweep
from cotune.families.stencil_sizing import sized_designs
from cotune_bitstreams.board import Resources
from cotune_bitstreams.resources import Structure
from cotune_hw.bus import MemoryTiming
from cotune_hw.slot.epilogue import check_dtype
from cotune_hw.stencil.design import StencilDesign
from cotune_sw.drivers.lowering import lower
from cotune_sw.drivers.stencil.driver import stencil_kernel
from cotune_sw.drivers.stencil.schedule import StencilSchedule
from cotune_sw.drivers.stencil.search import best_schedules
from cotune_sw.kernel import Kernel
from cotune_sw.layers import Step
from cotune_sw.operators import DType

_NAMES = [field.name for field in fields(StencilDesign) if field.name not in ("window", "dtype")]
_SWITCHES = ("pool", "packed")


class StencilFamily:
    """Design strings are `stencil:WINDOW`, then any other parameter as `,name=value`."""

    name = "stencil"

    def designs(
        self, steps: Sequence[Step], dtype: DType, fpga_family: str, parameters: str = ""
    ) -> Iterable[StencilDesign]:
        fixed = {"dtype": dtype.value} | _parse(parameters)
        if fixed.get("packed") and fpga_family != "xc7":
            raise ValueError(f"packed is 1, but the DSPs of {fpga_family} are too narrow for it")
        return sized_designs(steps, fixed, can_pack=fpga_family == "xc7")

    def resources(self, design: StencilDesign, fpga_family: str) -> Resources:
        structure = self.structure(design, fpga_family)
        # Counted by hand from the RTL; not yet fitted to Yosys runs.
        each = 30 if design.dtype == "int8" else 230
        logic = 6000 + each * design.multipliers + 450 * design.epilogue
        luts = logic + int(structure.features["memory_luts"])
        return Resources(luts, logic, structure.dsp, structure.bram)

    def structure(self, design: StencilDesign, fpga_family: str) -> Structure:
        return stencil_structure(design, fpga_family)

    def sweep(self, dtype: DType, fpga_family: str) -> Sweep[StencilDesign]:
        return stencil_sweep(dtype.value, fpga_family)

    def estimates(self, design: StencilDesign, step: Step, memory: MemoryTiming) -> list[Estimate]:
        return [Estimate(*pair) for pair in best_schedules(design, lower(step), memory)]

    def kernel(self, design: StencilDesign, step: Step, schedule: StencilSchedule) -> Kernel:
        return stencil_kernel(design, step, schedule)

    def peak_macs(self, design: StencilDesign) -> float:
        return design.multipliers


def _parse(parameters: str) -> dict[str, Any]:
    parts = parameters.split(",") if parameters.strip() else []
    fixed: dict[str, Any] = {}
    if parts and "=" not in parts[0]:
        fixed["window"] = whole_number("window", parts.pop(0))
    for part in parts:
        name, _, text = (word.strip() for word in part.partition("="))
        if name == "dtype":
            check_dtype(text)
            fixed[name] = text
            parts.remove(part)
            break
    fixed |= named_numbers(parts, _NAMES)
    for name in fixed.keys() & _SWITCHES:
        if fixed[name] not in (0, 1):
            raise ValueError(f"{name} is {fixed[name]}; it must be 0 or 1")
        fixed[name] = bool(fixed[name])
    return fixed
