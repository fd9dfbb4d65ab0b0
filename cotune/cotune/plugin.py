"""All that a plug-in family may rely on. docs/guide/plugins.md explains it."""

from cotune.families.base import CommandInfo, Estimate, Family, Manual
from cotune_bitstreams.board import Resources
from cotune_hw.arbiter import ReadArbiter
from cotune_hw.bus import MemoryTiming
from cotune_hw.coprocessor import SLOT, Activity
from cotune_hw.slot.dma import Reader, Writer
from cotune_hw.slot.epilogue import Epilogue
from cotune_hw.slot.pipeline import delay, tree
from cotune_hw.slot.region import request_run
from cotune_hw.verilog_slot import VerilogDesign
from cotune_sw.drivers.commands import CommandList, Operand
from cotune_sw.drivers.epilogue import epilogue_constants
from cotune_sw.drivers.lowering import lower
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.layers import Step
from cotune_sw.operators import DType

__all__ = [
    "SLOT",
    "Activity",
    "CommandInfo",
    "CommandList",
    "DType",
    "Epilogue",
    "Estimate",
    "Family",
    "Kernel",
    "Manual",
    "MemoryTiming",
    "Operand",
    "ReadArbiter",
    "Reader",
    "Resources",
    "Step",
    "Unsupported",
    "VerilogDesign",
    "Writer",
    "delay",
    "epilogue_constants",
    "lower",
    "request_run",
    "tree",
]
