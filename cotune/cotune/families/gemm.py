"""The systolic GEMM family."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from cotune.families.base import Estimate
from cotune.families.parameters import named_numbers, whole_number
from cotune_bitstreams.board import Resources
from cotune_hw.bus import MemoryTiming
from cotune_hw.gemm.design import GemmDesign
from cotune_hw.slot.epilogue import LANE_CHOICES
from cotune_sw.drivers.gemm.driver import drive
from cotune_sw.drivers.gemm.schedule import GemmSchedule
from cotune_sw.drivers.gemm.search import best_schedules
from cotune_sw.drivers.lowering import lower
from cotune_sw.kernel import Kernel
from cotune_sw.layers import Step
from cotune_sw.operators import DType

_SHAPES = (
    *((2, 2), (4, 2), (4, 4), (8, 4), (4, 8), (8, 8), (12, 8), (16, 4), (16, 8), (8, 16)),
    *((12, 16), (24, 8), (16, 16), (32, 8), (8, 32), (18, 16), (32, 16), (16, 32), (32, 32)),
)
_BUFFERS = (
    {"scratchpad": 4, "accumulator": 32, "output": 2},
    {"scratchpad": 16, "accumulator": 256, "output": 8},
    {"scratchpad": 64, "accumulator": 256, "output": 32},
    {"scratchpad": 128, "accumulator": 512, "output": 64},
)
_NAMES = ("lanes", "scratchpad", "accumulator", "output", "packed")


class GemmFamily:
    """Design strings are `gemm:ROWSxCOLUMNS`, then any of `_NAMES` as `,name=value`."""

    name = "gemm"

    def designs(
        self, steps: Sequence[Step], dtype: DType, fpga_family: str, parameters: str = ""
    ) -> Iterable[GemmDesign]:
        fixed = _parse(parameters)
        designs = []
        for (rows, columns), buffers in itertools.product(_SHAPES, _BUFFERS):
            chosen = {"rows": rows, "columns": columns, "packed": fpga_family == "xc7"}
            chosen |= buffers | fixed
            useful = [lanes for lanes in LANE_CHOICES if lanes <= max(chosen["columns"], 1)]
            designs += [GemmDesign(**{"lanes": lanes, **chosen}) for lanes in useful[-3:]]
        return list(dict.fromkeys(designs))

    def resources(self, design: GemmDesign, fpga_family: str) -> Resources:
        return Resources(
            9000 + 30 * design.rows * design.columns,
            10000,
            design.rows * design.columns // 2 + 4 * design.lanes,
            40 + (design.scratchpad + design.output) // 4,
        )

    def estimates(self, design: GemmDesign, step: Step, memory: MemoryTiming) -> list[Estimate]:
        return [Estimate(*pair) for pair in best_schedules(design, lower(step).geometry, memory)]

    def kernel(self, design: GemmDesign, step: Step, schedule: GemmSchedule) -> Kernel:
        commands, constants = drive(design, step, schedule)
        return commands.kernel(constants, input_count=len(step.inputs))

    def peak_macs(self, design: GemmDesign) -> float:
        return design.rows * design.columns


def _parse(parameters: str) -> dict[str, Any]:
    parts = parameters.split(",") if parameters.strip() else []
    fixed: dict[str, Any] = {}
    if parts and "=" not in parts[0]:
        rows, cross, columns = parts.pop(0).lower().replace("×", "x").partition("x")
        if not cross:
            raise ValueError(f"the array's size is {rows.strip()!r}; write it as in gemm:16x16")
        fixed = {"rows": whole_number("rows", rows), "columns": whole_number("columns", columns)}
    fixed |= named_numbers(parts, _NAMES)
    if "packed" in fixed:
        if fixed["packed"] not in (0, 1):
            raise ValueError(f"packed is {fixed['packed']}; it must be 0 or 1")
        fixed["packed"] = bool(fixed["packed"])
    return fixed
