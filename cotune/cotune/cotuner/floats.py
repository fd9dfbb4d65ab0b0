"""Whether a plan needs an FPU, and the plan that needs none."""

from cotune.cotuner.plan import Placement, Plan, Planner, Prices
from cotune_sw.operators import Copy

_TOLERANCE = 1.01  # as for any smaller system, so much time is given up to save the FPU


def needs_fpu(plan: Plan) -> bool:
    return any(map(_computes_floats, plan.placements))


def with_floats_in_slot(planner: Planner, prices: Prices, plan: Plan) -> Plan:
    """With the last few float32 steps in the slot too, if it has them all and is about as fast."""
    steps = [it.step for it in plan.placements if _computes_floats(it)]
    if not steps or not all(it in prices for it in steps):
        return plan
    other = planner.sequence({it: prices[it] for it in (*plan.hardware_steps, *steps)})
    return other if other.cycles <= _TOLERANCE * plan.cycles else plan


def _computes_floats(placement: Placement) -> bool:
    """On the core."""
    operator = placement.step.head.operator
    only_moves = operator.is_alias or isinstance(operator, Copy)
    on_core = placement.price.overlapped or not placement.in_hardware
    return bool(on_core) and operator.dtype.is_floating and not only_moves
