"""The sentences of a report."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from cotune.cotuner.candidate import Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.screening import Screening
from cotune.cotuner.target import Target
from cotune.cotuner.workload import LayerType, Workload
from cotune.families.queries import NO_YOSYS


def why_it_lost(workload: Workload, winner: Candidate, loser: Candidate, clock: Clock) -> str:
    """Names the layer type on which the runner-up loses most."""
    core = (
        "" if loser.accelerator.core == winner.accelerator.core else f" on {loser.accelerator.core}"
    )
    subject = f"The runner-up, {_name(loser, winner)}{core},"
    if loser.cycles == winner.cycles:
        larger = math.inf > loser.accelerator.system_size > winner.accelerator.system_size
        return f"{subject} is exactly as fast{', but larger' if larger else ''}."
    lost, won = _cycles_by_type(workload, loser), _cycles_by_type(workload, winner)
    worst = max(lost, key=lambda layer_type: lost[layer_type] - won[layer_type])
    place, winning_place = _place(loser, worst), _place(winner, worst)
    return (
        f"{subject} takes {clock.text(loser.cycles - winner.cycles)} longer, and loses most on "
        f"{worst.name}: {clock.text(lost[worst])} {place}, against the winner's "
        f"{clock.text(won[worst])}{'' if winning_place == place else f' {winning_place}'}."
    )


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


def _name(candidate: Candidate, winner: Candidate) -> str:
    if candidate.is_software:
        return "software"
    name = candidate.accelerator.name
    outline = name.partition(",")[0]
    if outline != winner.accelerator.name.partition(",")[0]:
        name = outline
    return f"{name} for {candidate.only_type.name}" if candidate.only_type else name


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
