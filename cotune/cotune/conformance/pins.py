"""The checks at an accelerator's pins, under cocotb."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from cotune.conformance.result import Check
from cotune.samples.scene import Scene
from cotune.samples.subject import Driven
from cotune_hw.bus import MemoryTiming
from cotune_hw.coprocessor import SlotDesign
from cotune_sims.bench import SlotJob, SlotResult, run_slot_batch
from cotune_sims.errors import BusViolation, RuleViolation

_STALL_PROBABILITIES = (0.2, 0.6)
# The quickest memory that the rules allow, and the most grudging.
_TIMINGS = (MemoryTiming(latency_cycles=1, bursts_in_flight=8), MemoryTiming(bursts_in_flight=1))
_RESETS = 12  # spread over a step
_STEPS_RESET = 2

_Case = tuple[Scene, SlotJob]


class PinChecks:
    """Each check is one start of the simulator. Every cycle of each is held to all the rules."""

    def __init__(self, design: SlotDesign, driven: Sequence[Driven], seed: int) -> None:
        self._design, self._driven, self._seed = design, driven, seed
        self._violations: list[RuleViolation] = []
        self._cycles = 0
        self._step_cycles = [0] * len(driven)

    def outputs(self) -> Check:
        cases = [self._case(it, across_page=True) for it in self._driven]
        check, results = self._run("outputs", cases, f"{len(cases)} steps equal the reference")
        self._step_cycles = [it.cycles for it in results] or self._step_cycles
        return check

    def stalls(self) -> Check:
        cases = [
            self._case(it, stall_probability=probability, timing=timing)
            for it in self._driven
            for probability, timing in zip(_STALL_PROBABILITIES, _TIMINGS, strict=True)
        ]
        return self._run("stalls", cases, f"{len(cases)} runs with every channel stalling")[0]

    def queueing(self) -> Check:
        cases = [self._case(it, times=2) for it in self._driven]
        mixed = Scene(self._next_seed())
        for it in self._driven:
            mixed.add(it)
        cases.append((mixed, SlotJob(mixed.commands, bytes(mixed.memory), name="all steps")))
        return self._run("queueing", cases, "steps back to back, each reading the last")[0]

    def reset(self) -> Check:
        """It aims its resets by the lengths that `outputs` found."""
        timed = [it for it in zip(self._step_cycles, self._driven, strict=True) if it[0]]
        if not timed:
            return Check("reset", False, "not run, since no step ran to its end")
        cases = []
        for index in range(_RESETS):
            cycles, driven = timed[index % min(_STEPS_RESET, len(timed))]
            scene, job = self._case(driven)
            at = 1 + (cycles - 2) * (index + 1) // _RESETS
            name = f"{job.name}, after a reset in cycle {at}"
            cases += [(scene, replace(job, stop_after=at)), self._case(driven, name=name)]
        return self._run("reset", cases, f"{_RESETS} resets in mid-command")[0]

    def rules(self) -> list[Check]:
        """The verdict on the handshake and on AXI, over all that has run."""
        checks = []
        for name, on_bus in (("handshake", False), ("axi", True)):
            broken = [str(it) for it in self._violations if isinstance(it, BusViolation) is on_bus]
            checks.append(
                Check(name, not broken, [*broken, f"kept for {self._cycles:,} cycles"][0])
            )
        return checks

    def _case(
        self, driven: Driven, *, across_page: bool = False, times: int = 1, **options: Any
    ) -> _Case:
        seed = self._next_seed()
        scene = Scene(seed).add(driven, across_page=across_page, times=times)
        job = SlotJob(scene.commands, bytes(scene.memory), name=f"step {driven.name}", seed=seed)
        return scene, replace(job, **options)

    def _next_seed(self) -> int:
        self._seed += 1
        return self._seed

    def _run(self, name: str, cases: Sequence[_Case], tried: str) -> tuple[Check, list[SlotResult]]:
        try:
            results = run_slot_batch(self._design, [job for _, job in cases])
        except RuleViolation as violation:
            self._violations.append(violation)
            return Check(name, False, str(violation)), []
        self._cycles += sum(result.cycles for result in results)
        for (scene, job), result in zip(cases, results, strict=True):
            if not job.stop_after and (wrong := scene.problem(result.step_memories, result.memory)):
                return Check(name, False, f"{job.name}: {wrong}"), results
        return Check(name, True, tried), results
