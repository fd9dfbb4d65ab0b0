"""Turns a settled ranking into the result that users see."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from cotune.basis import total_basis
from cotune.cotuner.candidate import Accelerator, Candidate
from cotune.cotuner.clock import Clock
from cotune.cotuner.explain import why_it_lost
from cotune.cotuner.profile import layer_rows, least_memory_bytes
from cotune.cotuner.ranking import Ranking, Standing
from cotune.cotuner.reconfiguration import Phase
from cotune.cotuner.target import Target
from cotune.results import (
    BoardSummary,
    Exploration,
    LayerRow,
    LayerTypeRow,
    RankingRow,
    ReconfigurationPhase,
    ReconfigurationPlan,
    SoftwareSummary,
    Verification,
)
from cotune_bitstreams.board import Resources


@dataclass(frozen=True)
class Summary:
    """A ranking, and what was found beside it."""

    ranking: Ranking
    target: Target
    clock: Clock
    naive_cycles: int | None = None
    designs_screened: int = 0
    verified: Verification | None = None
    synthesized: Mapping[Accelerator, Resources] = field(default_factory=dict)
    swap_ms: float | None = None
    phases: Sequence[Phase] = ()
    notes: Sequence[str] = ()

    def result(self) -> Exploration:
        ranking, clock, board = self.ranking, self.clock, self.target.board
        workload, software = ranking.planner.workload, ranking.software
        candidates, standings = ranking.rows(), ranking.standings()
        winner, *others = candidates
        rows = tuple(map(self._row, candidates))
        simulated = {
            (it.accelerator.design, it.accelerator.core)
            for it in ranking.pool
            if it.measured and it.accelerator.design
        }
        return Exploration(
            network=workload.network.name,
            core=str(self.target.core),
            board=BoardSummary(board.name, board.clock_mhz, self.target.budget),
            software=SoftwareSummary(
                clock.cycles(software.cycles),
                self.naive_cycles,
                clock.time_ms(software.cycles),
                software.basis,
                software.error_cycles,
            ),
            layer_types=tuple(map(self._layer_type, standings)),
            slot_winner=None
            if standings[0].candidate.is_software
            else standings[0].layer_type.name,
            ranking=rows,
            verified=self.verified,
            layers=self._layers(winner),
            runner_up=why_it_lost(workload, winner, others[0], clock) if others else None,
            reconfiguration=self._reconfiguration(),
            designs_screened=self.designs_screened,
            designs_simulated=len(simulated),
            notes=(*workload.network.notes, *self.notes, *self._memory_note(winner)),
            agreement=workload.network.agreement,
        )

    def _row(self, candidate: Candidate) -> RankingRow:
        clock, accelerator, sized_for = self.clock, candidate.accelerator, candidate.sized_for
        alone = self.ranking.alone(candidate, sized_for) if sized_for else candidate
        in_hardware = {layer for step in candidate.plan.hardware_steps for layer in step.layers}
        layers = self.ranking.planner.workload.network.layers
        resources_basis = (
            "synthesized" if accelerator in self.synthesized else accelerator.resources_basis
        )
        return RankingRow(
            design=accelerator.name,
            core=str(accelerator.core or self.target.core),
            kind=accelerator.kind,
            sized_for=sized_for.name if sized_for else None,
            layers=tuple(layer.name for layer in layers if layer in in_hardware),
            cycles=clock.cycles(candidate.cycles),
            cycles_alone=clock.cycles(alone.cycles),
            composed_cycles=clock.cycles(candidate.plan.cycles),
            predicted_cycles=clock.cycles(candidate.predicted_cycles),
            time_ms=clock.time_ms(candidate.cycles),
            speedup=self._speedup(candidate.cycles),
            basis=candidate.basis,
            error_cycles=candidate.error_cycles,
            resources=self.synthesized.get(accelerator, accelerator.resources),
            resources_basis=resources_basis if accelerator.resources else None,
            deployable=self._memory_bytes(candidate) <= self.target.board.memory_bytes,
            pareto=self.ranking.on_pareto_front(candidate) if accelerator.resources else None,
            peak_macs=self.target.peak_macs(accelerator),
            core_share=candidate.core_share,
        )

    def _layers(self, winner: Candidate) -> tuple[LayerRow, ...]:
        network = self.ranking.planner.workload.network
        after, before = (
            layer_rows(network, it, self.target, self.clock)
            for it in (winner, self.ranking.software)
        )
        return tuple(
            replace(row, software_time_ms=in_software.time_ms)
            for row, in_software in zip(after, before, strict=True)
        )

    def _layer_type(self, standing: Standing) -> LayerTypeRow:
        planner, layers = self.ranking.planner, standing.layer_type.layers
        in_software = sum(planner.software[layer].cycles for layer in layers)
        return LayerTypeRow(
            name=standing.layer_type.name,
            layers=tuple(layer.name for layer in layers),
            software_share=in_software / max(planner.software_plan.cycles, 1),
            design=standing.candidate.accelerator.name,
            cycles=self.clock.cycles(standing.cycles),
            time_ms=self.clock.time_ms(standing.cycles),
            basis=standing.basis,
        )

    def _reconfiguration(self) -> ReconfigurationPlan | None:
        if self.swap_ms is None:
            return None
        swaps = len(self.phases) - 1
        ticks = sum(phase.cycles for phase in self.phases)
        ticks += round(swaps * self.swap_ms * self.clock.ticks_per_ms)
        phases = tuple(
            ReconfigurationPhase(
                phase.candidate.accelerator.name,
                tuple(layer.name for layer in phase.layers),
                self.clock.time_ms(phase.cycles),
            )
            for phase in self.phases
        )
        basis = total_basis(phase.candidate.basis for phase in self.phases)
        time_ms = self.clock.time_ms(ticks)
        return ReconfigurationPlan(
            self.swap_ms, swaps, time_ms, self._speedup(ticks), basis, phases
        )

    def _speedup(self, ticks: int) -> float:
        return max(self.ranking.software.cycles, 1) / max(ticks, 1)

    def _memory_bytes(self, candidate: Candidate) -> int:
        if candidate.run:
            return candidate.run.memory_bytes
        steps = [placement.running for placement in candidate.plan.placements]
        return least_memory_bytes(self.ranking.planner.workload.network, steps)

    def _memory_note(self, winner: Candidate) -> Iterator[str]:
        needed, board = self._memory_bytes(winner), self.target.board
        if needed > board.memory_bytes:
            yield (
                f"The network cannot be deployed: it needs at least {needed:,} bytes of memory, "
                f"and {board.name} has {board.memory_bytes:,}."
            )
