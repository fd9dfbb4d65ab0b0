"""Finds the schedules that the cycle model likes best."""

import functools

from cotune_hw.bus import MemoryTiming
from cotune_hw.stencil.design import StencilDesign
from cotune_hw.stencil.registers import REGISTERS
from cotune_sw.drivers.fields import pack
from cotune_sw.drivers.lowering import Lowered
from cotune_sw.drivers.stencil.candidates import candidates
from cotune_sw.drivers.stencil.driver import pass_registers
from cotune_sw.drivers.stencil.model import predict_cycles
from cotune_sw.drivers.stencil.passes import Taps, plan_pass
from cotune_sw.drivers.stencil.schedule import StencilSchedule, checked_view, tiles
from cotune_sw.kernel import Unsupported

_KEPT_SCHEDULES = 3
_WORTH_MEASURING = 1.15  # times the best prediction, which is the model's largest error


@functools.lru_cache(maxsize=4096)
def best_schedules(
    design: StencilDesign, lowered: Lowered, memory: MemoryTiming
) -> list[tuple[StencilSchedule, int]]:
    """A few schedules and their predicted cycles, best first. Raises `Unsupported`."""
    found, refusal = [], None
    for schedule in candidates(design, lowered):
        try:
            found.append((schedule, predict_cycles(design, lowered, schedule, memory)))
        except Unsupported as error:
            refusal = error
    best: list[tuple[StencilSchedule, int]] = []
    for schedule, cycles in sorted(found, key=lambda pair: pair[1]):
        if best and (len(best) == _KEPT_SCHEDULES or cycles > _WORTH_MEASURING * best[0][1]):
            break
        try:
            _check_registers(design, lowered, schedule)
            best.append((schedule, cycles))
        except Unsupported as error:
            refusal = error
    if refusal and not best:
        raise refusal
    return best


def _check_registers(design: StencilDesign, lowered: Lowered, schedule: StencilSchedule) -> None:
    """Raises `Unsupported` for a stride, a dilation or a padding that the hardware cannot hold."""
    view = checked_view(design, lowered, schedule)
    tile = next(tiles(view, schedule))
    rows, columns = (range(min(size, design.window)) for size in view.window.kernel)
    taps = Taps(rows, columns, range(schedule.channels))
    pack(REGISTERS, pass_registers(view, tile, plan_pass(design, view, tile, taps)))
