"""Decides where each layer runs, given what every step would cost."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from cotune.basis import Basis, total_basis
from cotune.cotuner.workload import LayerType, Workload
from cotune.families.moving import OnMover
from cotune.measuring.execution import Counts
from cotune_sw.drivers.prefetch import QUEUED_UPDATES, Prefetch
from cotune_sw.firmware import Task
from cotune_sw.layers import Layer, Step


@dataclass(frozen=True)
class Price:
    """What all instances of a step cost, run one way."""

    cycles: int  # after software
    chained_cycles: int  # behind a step that the accelerator is still working on
    basis: Basis
    schedule: Any = None
    counts: Counts | None = None  # of a measured part, in the proportions of the whole
    overlapped: Task | None = None  # how the core takes a share, if it does
    error_cycles: int = 0  # how far an extrapolation may be off
    prefetch: Prefetch | None = None  # of a predicted price
    viewed: Step | None = None  # the step that runs in its stead, on tensors that are views


Prices = Mapping[Step, Price]
FREE = Price(0, 0, Basis.SIMULATED, counts=Counts())


class Placement(NamedTuple):
    step: Step
    price: Price
    in_hardware: bool
    cycles: int

    @property
    def running(self) -> Step:
        """The step with its tensors where they really lie. `step` has the network's own layers."""
        return self.price.viewed or self.step


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps in the order in which they run."""

    placements: tuple[Placement, ...]
    cycles: int

    @property
    def basis(self) -> Basis:
        return total_basis(placement.price.basis for placement in self.placements)

    @property
    def error_cycles(self) -> int:
        return sum(placement.price.error_cycles for placement in self.placements)

    @property
    def hardware_steps(self) -> list[Step]:
        return [placement.step for placement in self.placements if placement.in_hardware]

    def part(self, workload: Workload) -> Plan:
        """The steps of one of the networks."""
        placements = tuple(it for it in self.placements if it.step.head in workload.position)
        return Plan(placements, sum(it.cycles for it in placements))


class Planner:
    """Plans a workload around the prices of its layers in software."""

    def __init__(self, workload: Workload, software: Mapping[Layer, Price]) -> None:
        self.workload = workload
        self.software = software
        self.software_plan = self.sequence({})

    @functools.cached_property
    def parts(self) -> list[Planner]:
        """One for each network."""
        workload = self.workload
        return [self if it is workload else Planner(it, self.software) for it in workload.parts]

    def gain(self, prices: Prices, layer_type: LayerType) -> int | None:
        """The cycles saved by this type alone in hardware. None if none of it can run there."""
        saved = [
            self.software[layer].cycles - price.cycles
            for layer in layer_type.layers
            if (price := prices.get(self.workload.single[layer]))
        ]
        return sum(saved) if saved else None

    def alone(self, prices: Prices, layer_type: LayerType) -> Plan:
        """One type in hardware, and all else in software."""
        steps = self.workload.steps(layer_type)
        return self.sequence({step: prices[step] for step in steps if step in prices})

    def shared(self, prices: Prices, own_type: LayerType | None) -> Plan:
        """`own_type` in hardware, with every other layer that is faster there."""
        # A short layer may be faster there only behind another, so both ways are tried.
        first, second = (self._choose(prices, own_type, queued) for queued in (False, True))
        choices = [first] if first.keys() == second.keys() else [first, second]
        return min(map(self.sequence, choices), key=lambda plan: plan.cycles)

    def _choose(self, prices: Prices, own_type: LayerType | None, queued: bool) -> Prices:
        chosen: dict[Step, Price] = {}
        cost = {}
        for layer, step in self.workload.single.items():
            cost[layer] = self.software[layer].cycles
            price = prices.get(step)
            if price and (
                (price.chained_cycles if queued else price.cycles) < cost[layer]
                or self.workload.type_of[layer] is own_type
            ):
                chosen[step] = price
                cost[layer] = price.chained_cycles

        def saving(step: Step) -> int:
            return sum(cost[layer] for layer in step.layers) - prices[step].chained_cycles

        taken: set[Layer] = set()
        for step in sorted(filter(prices.get, self.workload.fused), key=saving, reverse=True):
            if saving(step) > 0 and taken.isdisjoint(step.layers):
                taken.update(step.layers)
                chosen[step] = prices[step]
                for layer in step.layers:
                    chosen.pop(self.workload.single[layer], None)
        return chosen

    def sequence(self, hardware: Prices) -> Plan:
        """Exactly these steps in hardware, but for those that views make needless."""
        # A fused step runs where its last layer stood, since only then are its inputs all ready.
        covering = {layer: step for step in hardware for layer in step.layers}
        placements = []
        queue: _Queue | None = None  # while the slot is working
        for layer, single in self.workload.single.items():
            step = covering.get(layer)
            queue = None if layer in self.workload.first_layers else queue
            if step and (viewed := hardware[step].viewed) and viewed.is_alias:
                placements.append(Placement(step, hardware[step], False, 0))
            elif step is None:
                price = self.software[layer]
                placements.append(Placement(single, price, False, price.cycles))
                queue = queue if single.is_alias else None
            elif layer is step.layers[-1]:
                price = hardware[step]
                cycles = queue.add(price) if queue else price.cycles
                queue = queue or _Queue(price)
                placements.append(Placement(step, price, True, cycles))
        return Plan(tuple(placements), sum(placement.cycles for placement in placements))


class _Queue:
    """Hardware steps in a row. A predicted one has its weights fetched during those before it.

    That takes cycles that they leave free on the bus, after the core has issued its commands. The
    mover leaves none, so a measured step behind it costs what it does on an idle slot.
    """

    def __init__(self, first: Price) -> None:
        self._core_lead = 0
        self._spare = [0.0] * QUEUED_UPDATES  # on the bus in each of the last updates, oldest first
        self._seizable = 0.0  # beyond those
        self._last = first
        if first.prefetch:
            self._follow(first.prefetch, first.prefetch.idle_cycles, 0)

    def add(self, price: Price) -> int:
        """The cycles that the step adds."""
        before, self._last = self._last, price
        if not (prefetch := price.prefetch):
            waits_its_turn = before.schedule == OnMover() != price.schedule
            return price.cycles if waits_its_turn else price.chained_cycles
        issuing = price.cycles - max(prefetch.idle_cycles, price.chained_cycles)
        waiting = max(issuing - self._core_lead, 0)
        self._core_lead += waiting - issuing
        denied = prefetch.room.denied_by(before.prefetch.room) if before.prefetch else 0
        wanted = min(prefetch.weight_cycles - denied, self._core_lead)
        fetched = self._fetch(wanted)
        seized = min(wanted - fetched, self._seizable)  # which delays the step before
        cycles = prefetch.cycles(fetched + seized)
        self._follow(prefetch, cycles, fetched + seized)
        return waiting + round(seized) + cycles

    def _fetch(self, wanted: float) -> float:
        """Takes the earliest spare cycles."""
        fetched = 0.0
        for index, spare in enumerate(self._spare):
            taken = min(spare, wanted - fetched)
            self._spare[index], fetched = spare - taken, fetched + taken
        return fetched

    def _follow(self, prefetch: Prefetch, cycles: int, fetched: float) -> None:
        each = prefetch.bus.spare(cycles, fetched) / prefetch.updates
        latest = min(prefetch.updates, QUEUED_UPDATES)
        self._spare = self._spare[latest:] + [each] * latest
        self._seizable = max(prefetch.bus.contested_cycles - each * latest, 0)
        self._core_lead += cycles
