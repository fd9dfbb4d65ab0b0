"""What a stencil is built from, for the fitted resource model, and the designs that fit it."""

from dataclasses import replace
from typing import Any

from cotune.families.base import Sweep
from cotune_bitstreams.board import Resources
from cotune_bitstreams.resources import Structure, memory_resources, multiplier_dsps
from cotune_hw.bus import BEAT_BYTES
from cotune_hw.coprocessor import COMMAND
from cotune_hw.slot.commands import QUEUE_DEPTH
from cotune_hw.slot.constants import CHANNEL_CONSTANTS, ENTRIES, TABLE_ROW, TABLE_ROWS
from cotune_hw.slot.multiplier import LIMB_BITS
from cotune_hw.stencil.design import StencilDesign

_REQUANTISER_DSPS = 4

_INT8_FITTED = (
    StencilDesign(1, row=64),
    StencilDesign(3, row=2048, weights=512),
    StencilDesign(3, row=512, lanes=4, fold=3, epilogue=2, pool=True),
    StencilDesign(3, row=256, lanes=2, filters=4, epilogue=1, weights=64, depth=64, partials=512),
    StencilDesign(2, row=4096, lanes=8, filters=2, epilogue=8, weights=512, partials=64),
    StencilDesign(3, row=1024, lanes=8, filters=2, fold=3, epilogue=2, weights=128),
    StencilDesign(5, row=1024, filters=2, epilogue=2, weights=1024, pool=True),
    StencilDesign(7, row=512, fold=7, depth=64),
    StencilDesign(1, row=256, lanes=4, filters=8, epilogue=4, partials=2048),
    StencilDesign(3, row=2048, lanes=8, filters=2, epilogue=4, weights=512, pool=True),
)
_INT8_HELD_OUT = (
    StencilDesign(3, row=512, lanes=4, filters=2, epilogue=4, weights=256, partials=1024),
    StencilDesign(5, row=128, lanes=2, fold=5, weights=64, pool=True),
    StencilDesign(3, row=1024, lanes=8, filters=4, epilogue=4, weights=512, depth=64),
)
_FLOAT_FITTED = (
    StencilDesign(1, row=64),
    StencilDesign(3, row=2048, weights=512),
    StencilDesign(3, row=512, lanes=2, fold=3, epilogue=2, pool=True),
    StencilDesign(2, row=256, filters=4, weights=64, depth=64, partials=512),
    StencilDesign(1, row=128, lanes=2, filters=4, epilogue=2, partials=64),
    StencilDesign(5, row=512, fold=5, weights=1024, depth=64),
    StencilDesign(5, row=64, pool=True),
    StencilDesign(3, row=1024, lanes=2, filters=2, fold=2, epilogue=2, weights=512, partials=1024),
    StencilDesign(7, row=512, fold=49, weights=128),
)
_FLOAT_HELD_OUT = (
    StencilDesign(3, row=512, lanes=2, filters=2, epilogue=2, weights=256, partials=512),
    StencilDesign(9, row=512),
)


def stencil_sweep(dtype: str, fpga_family: str) -> Sweep[StencilDesign]:
    def adapted(design: StencilDesign) -> StencilDesign:
        packed = dtype == "int8" and fpga_family == "xc7" and design.filters > 1
        return replace(design, dtype=dtype, packed=packed)

    lists = (_INT8_FITTED, _INT8_HELD_OUT) if dtype == "int8" else (_FLOAT_FITTED, _FLOAT_HELD_OUT)
    return Sweep(*([adapted(design) for design in designs] for designs in lists))


def stencil_structure(design: StencilDesign, fpga_family: str) -> Structure:
    memories = sum(_memories(design, fpga_family), Resources())
    window_items = design.taps * design.lanes
    features = {
        "multipliers": design.multipliers,
        "window_items": window_items,
        "folded_items": window_items * (design.fold > 1),
        "sums": design.sums,
        "epilogue_lanes": design.epilogue,
        "partial_lanes": design.epilogue * (design.partials > 0),
        "comparators": design.phase_taps * design.lanes * design.pool,
        "memory_luts": memories.lut,
    }
    return Structure(features, _dsps(design, fpga_family), memories.bram)


def _dsps(design: StencilDesign, fpga_family: str) -> int:
    if design.dtype == "float32":
        limbs = (LIMB_BITS, 24 - LIMB_BITS)
        product = sum(multiplier_dsps(24, bits, fpga_family, signed=False) for bits in limbs)
        return product * design.multipliers
    columns = -(-design.filters // 2) if design.packed else design.filters
    return columns * design.phase_taps * design.lanes + _REQUANTISER_DSPS * design.epilogue


def _memories(design: StencilDesign, fpga_family: str) -> list[Resources]:
    """Those that depend on the design or use block RAM."""

    def memory(width: int, depth: int, **options: Any) -> Resources:
        return (
            memory_resources(width, depth, fpga_family, **options) if width * depth else Resources()
        )

    side, beat_bits = design.window, design.lanes * design.item_bits
    lane = [memory(32, ENTRIES)]
    if design.dtype == "int8":
        lane = [memory(field.width, TABLE_ROWS) for _, field in TABLE_ROW]
        lane.append(memory(CHANNEL_CONSTANTS.size, ENTRIES))
    bus_bits = 8 * BEAT_BYTES
    return [
        memory(COMMAND.size, QUEUE_DEPTH),
        memory((side - 1) * beat_bits, design.row_beats),
        memory((side - 1) * side * beat_bits, design.depth, style="distributed"),
        memory(design.taps * beat_bits + 2 * side, design.depth),
        memory(design.word_beats(design.filters) * bus_bits, design.weights, granularity=bus_bits),
        memory(32 * design.epilogue, design.partials),
        *lane * design.epilogue,
    ]
