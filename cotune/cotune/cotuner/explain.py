"""The sentences of a report."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from cotune.cotuner.candidate import Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.screening import Screening
from cotune.cotuner.target import Target
from cotune.cotuner.workload import LayerType, Workload
from cotune.families import is_plugin
from cotune.families.faults import blamed
from cotune.families.queries import NO_YOSYS
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step

_MOST_CORE_SHARE = 0.1
_MOST_NAMED = 4


def why_it_lost(workload: Workload, winner: Candidate, loser: Candidate, clock: Clock) -> str:
    """Names the layer type on which the runner-up loses most."""
    core = (
        "" if loser.accelerator.core == winner.accelerator.core else f" on {loser.accelerator.core}"
    )
    subject = f"The runner-up, {_name(loser, winner)}{core},"
    if loser.time_ms == winner.time_ms:
        larger = math.inf > loser.accelerator.system_size > winner.accelerator.system_size
        return f"{subject} is exactly as fast{', but larger' if larger else ''}."
    lost, won = _cycles_by_type(workload, loser), _cycles_by_type(workload, winner)
    worst = max(lost, key=lambda layer_type: lost[layer_type] - won[layer_type])
    place, winning_place = _place(loser, worst), _place(winner, worst)
    takes = "takes" if loser.measured else "is predicted to take"
    gap = clock.text(loser.cycles - winner.cycles)
    if loser.accelerator.clock != winner.accelerator.clock:
        gap = f"{loser.time_ms - winner.time_ms:.3g} ms"
    return (
        f"{subject} {takes} {gap} longer, and loses most on "
        f"{worst.name}: {clock.text(lost[worst])} {place}, against the winner's "
        f"{clock.text(won[worst])}{'' if winning_place == place else f' {winning_place}'}."
    )


def why_no_smaller(recommended: Candidate, known: Sequence[Candidate]) -> str | None:
    """Names the fastest smaller design. Of two figures for one design, the first counts."""
    size = recommended.accelerator.system_size
    smaller = {it.accelerator: it for it in reversed(known) if it.accelerator.system_size < size}
    if not smaller:
        return None
    rival = min(smaller.values(), key=lambda it: it.time_ms)
    takes = "takes" if rival.measured else "is predicted to take"
    name, used = _name(rival, recommended), rival.accelerator.resources
    name += f" with {used.dsp} DSPs and {used.lut:,} LUTs" if used else ""
    return f"The fastest smaller design, {name}, {takes} {rival.time_ms:.4g} ms."


def budget_notes(
    target: Target, screenings: Sequence[Screening], winner: Candidate
) -> Iterator[str]:
    """Why a family, or every accelerator, is missing from the ranking."""
    if shortfall := target.shortfall(target.base_resources):
        yield (
            f"No accelerator fits, because the {target.core} core and its memory system alone "
            f"exceed the budget: they need {shortfall}."
        )
        return
    for family in dict.fromkeys(screening.request.family for screening in screenings):
        own = [screening for screening in screenings if screening.request.family == family]
        if any(not it.accelerator.resources for screening in own for it in screening.options):
            yield f"The size of {family} is unknown and not held against the budget: {NO_YOSYS}."
        if any(option.prices for screening in own for option in screening.options):
            continue
        too_large = [it.smallest_over_budget for it in own if it.smallest_over_budget]
        smallest = min(too_large, key=lambda accelerator: accelerator.size, default=None)
        if smallest and smallest.resources and not any(screening.options for screening in own):
            yield (
                f"No {family} design fits the budget: with the core, the smallest "
                f"({smallest.name}) needs {target.shortfall(smallest.resources)}."
            )
        else:
            yield f"No {family} design within the budget can run a layer of this network."
    if winner.is_software and any(it.prices for each in screenings for it in each.options):
        yield "Software ranks first: no design that fits makes this network faster."


def core_notes(target: Target, winner: Candidate) -> Iterator[str]:
    """If much of the time is on the core: which steps, and what keeps them there."""
    if winner.is_software or winner.core_share <= _MOST_CORE_SHARE:
        return
    causes: dict[str, Counter[str]] = {}
    for step, cycles in winner.core_steps.items():
        name = winner.planner.workload.name_of(step.head)
        causes.setdefault(_obstacle(target, winner, step), Counter())[name] += cycles
    parts = []
    for cause, layers in sorted(causes.items(), key=lambda it: -it[1].total())[:_MOST_NAMED]:
        names = ", ".join(name for name, _ in layers.most_common(_MOST_NAMED))
        more = f" and {len(layers) - _MOST_NAMED} more" if len(layers) > _MOST_NAMED else ""
        parts.append(f"{names}{more} ({layers.total() / winner.cycles:.0%}): {cause}.")
    yield f"{winner.core_share:.0%} of the cycles are on the core. {' '.join(parts)}"


def _obstacle(target: Target, winner: Candidate, step: Step) -> str:
    if winner.only_type:
        return "--no-share keeps other layer types out of the slot"
    family, design = target.families[winner.accelerator.kind], winner.accelerator.design
    with blamed(family.name):
        try:
            if family.takes(step) or not is_plugin(family.name):
                family.estimates(design, step, target.board.memory)
                return "this design is no faster at that, though a larger one may be"
        except Unsupported as error:
            in_floats = step.head.operator.dtype.is_floating
            return (
                f"{error}{'; quantising it may help (--dtype int8, less --keep-float)' * in_floats}"
            )
    return f"{family.name} does not take that"


def _name(candidate: Candidate, winner: Candidate) -> str:
    if candidate.is_software:
        return "software"
    name = name_beside(candidate.accelerator.name, winner.accelerator.name)
    return f"{name} for {candidate.only_type.name}" if candidate.only_type else name


def name_beside(design: str, other: str) -> str:
    """A design's outline, with what sets it apart if the other has the same one."""
    (outline, *own), (other_outline, *others) = design.split(","), other.split(",")
    named = {it.partition("=")[0] for it in own}
    lacking = (f"without {it}" for it in others if it.partition("=")[0] not in named)
    differences = [*(it for it in own if it not in others), *lacking]
    if outline != other_outline or not differences:
        return outline
    return f"{outline} ({', '.join(differences)})"


def _cycles_by_type(workload: Workload, candidate: Candidate) -> Counter[LayerType]:
    totals: Counter[LayerType] = Counter()
    for placement, cycles in zip(candidate.plan.placements, candidate.step_cycles, strict=True):
        totals[workload.type_of[placement.step.head]] += cycles
    return totals


def _place(candidate: Candidate, layer_type: LayerType) -> str:
    steps = [
        step for step in candidate.plan.hardware_steps if set(step.layers) & set(layer_type.layers)
    ]
    if not steps:
        return "in software"
    if not any(step.head in layer_type.layers for step in steps):
        return "fused into other layers"
    in_hardware = {layer for step in steps for layer in step.layers}
    return "in hardware" if in_hardware >= set(layer_type.layers) else "partly in software"
