"""A ready-made bench for any accelerator: commands and memory in, memory out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw import axi3
from cotune_hw.bus import MemoryPort, MemoryTiming
from cotune_hw.cache import source_digest
from cotune_hw.coprocessor import COMMAND, SLOT, Activity, SlotDesign
from cotune_hw.export import cached_verilog, design_identity
from cotune_sims.bench.memory import Axi3Memory
from cotune_sims.bench.monitors import StreamMonitor
from cotune_sims.bench.runner import run_on_verilog
from cotune_sims.bench.stimulus import Driver, Stalls, StreamSource, reset, tick
from cotune_sims.errors import BusViolation, RuleViolation

_MODULE_NAME = "cotune_slot"
_WATCHED_IDLE_CYCLES = 32  # after a job, to see that the design stays still


@dataclass(frozen=True)
class SlotJob:
    """Commands as (funct, rs1, rs2), and main memory from address 0.

    Commands, `step_done` and each channel of the bus stall for `stall_probability` of the cycles.
    The design has hung if nothing crosses its ports for `quiet_limit` cycles, or at `cycle_limit`.
    """

    commands: Sequence[tuple[int, int, int]]
    memory: bytes
    stall_probability: float = 0
    seed: int = 0
    timing: MemoryTiming = field(default_factory=MemoryTiming)
    quiet_limit: int = 20_000
    cycle_limit: int = 1_000_000
    stop_after: int | None = None  # cycles; the next job's reset then comes in mid-command
    name: str = ""  # for messages


@dataclass(frozen=True)
class SlotResult:
    """What a job left behind. `cycles` runs from reset to the end of `busy`."""

    memory: bytes
    cycles: int
    activity: Counter[Activity]  # adds up to `cycles`
    step_memories: list[bytes]  # memory as it was when each `step_done` was first offered

    @property
    def steps_done(self) -> int:
        return len(self.step_memories)


def run_slot(
    design: SlotDesign,
    commands: Sequence[tuple[int, int, int]],
    memory: bytes,
    *,
    trace: Path | None = None,
    **options: Any,
) -> SlotResult:
    """Runs one job; `options` are the other fields of `SlotJob`. See `run_slot_batch`."""
    return run_slot_batch(design, [SlotJob(commands, memory, **options)], trace=trace)[0]


def run_slot_batch(
    design: SlotDesign, jobs: Sequence[SlotJob], *, trace: Path | None = None
) -> list[SlotResult]:
    """Runs the jobs in one start of the simulator, with a reset before each.

    Raises `RuleViolation` if the design hangs, reaches outside the job's memory, or breaks a rule
    of the bus or of `SLOT`.
    """
    key = (design_identity(design), source_digest(SlotPins))
    verilog = cached_verilog(key, lambda: SlotPins(design.build()), _MODULE_NAME)
    return run_on_verilog(verilog, _MODULE_NAME, _run_jobs, list(jobs), trace=trace)


class SlotPins(wiring.Component):
    """An accelerator with full AXI3 pins in place of its buses. It adds no delay."""

    def __init__(self, accelerator: wiring.Component) -> None:
        self._accelerator = accelerator
        port = MemoryPort(len(accelerator.write.w.payload.strb))
        own = {name: SLOT.members[name] for name in ("busy", "activity")}
        command = {f"command_{name}": In(part.width) for name, part in COMMAND}
        handshakes = {"command_valid": In(1), "command_ready": Out(1)}
        handshakes |= {"step_done_valid": Out(1), "step_done_ready": In(1)}
        super().__init__(own | command | handshakes | axi3.master_pins(port))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.accelerator = inner = self._accelerator
        axi3.connect_pins(m, self, inner.read, inner.write)
        for name, _ in COMMAND:
            m.d.comb += inner.command.payload[name].eq(getattr(self, f"command_{name}"))
        m.d.comb += [
            inner.command.valid.eq(self.command_valid),
            self.command_ready.eq(inner.command.ready),
            self.step_done_valid.eq(inner.step_done.valid),
            inner.step_done.ready.eq(self.step_done_ready),
            self.busy.eq(inner.busy),
            self.activity.eq(inner.activity),
        ]
        return m


async def _run_jobs(dut: Any, jobs: Sequence[SlotJob]) -> list[SlotResult]:
    results = []
    for index, job in enumerate(jobs):
        run = _Run(dut, job)
        await reset(dut)
        try:
            results.append(await run.finish())
        except RuleViolation as violation:
            where = f"{job.name or f'job {index}'}, cycle {run.cycles}"
            raise type(violation)(f"{where}: {violation}") from None
    return results


class _Run:
    def __init__(self, dut: Any, job: SlotJob) -> None:
        self.cycles = 0
        self._dut, self._job = dut, job
        self._memory = Axi3Memory(
            dut,
            job.memory,
            job.timing,
            stall_probability=job.stall_probability,
            seed=job.seed,
        )
        fields = [name for name, _ in COMMAND]
        gaps = Stalls(job.stall_probability, f"{job.seed} command")
        self._commands = StreamSource(dut, "command_", job.commands, gaps, fields)
        self._step_done = StreamMonitor(dut, "step_done_", ())
        self._step_done_ready = Driver(dut.step_done_ready)
        self._step_done_stalls = Stalls(job.stall_probability, f"{job.seed} step_done")
        self._step_memories: list[bytes] = []
        self._activity: Counter[Any] = Counter()
        self._busy = self._took_command = False
        self._quiet_cycles = 0

    async def finish(self) -> SlotResult:
        while self._commands.items or self._took_command or self._busy:
            if self.cycles == self._job.stop_after:
                return SlotResult(self._snapshot(), self.cycles, self._activity, [])
            await self._cycle()
        activity = self._activity.copy()
        result = SlotResult(self._snapshot(), self.cycles, activity, self._step_memories)
        for _ in range(_WATCHED_IDLE_CYCLES):
            await self._cycle()
        return result

    async def _cycle(self) -> None:
        self._memory.drive()
        self._commands.drive()
        self._step_done_ready.set(not self._step_done_stalls())
        await tick(self._dut)

        may_be_busy = self._busy or self._took_command
        self._busy = bool(self._dut.busy.value)
        self._took_command = self._commands.sample()
        step_was_offered = self._step_done.waiting is not None
        took_step = self._step_done.sample() is not None
        if self._step_done.offered and not step_was_offered:
            self._step_memories.append(self._snapshot())
        try:
            transfers = self._memory.sample()
        except RuleViolation as violation:
            raise BusViolation(*violation.args) from None

        self._check_contract(may_be_busy)
        self._activity[
            Activity(int(self._dut.activity.value)) if self._busy else Activity.CORE
        ] += 1
        self.cycles += 1
        self._check_progress(transfers.any or self._took_command or took_step)

    def _check_contract(self, may_be_busy: bool) -> None:
        if self._busy and not may_be_busy:
            raise RuleViolation("busy rose with no command in the cycle before")
        if not self._busy and self._memory.monitor.busy:
            raise RuleViolation("busy is low while a burst is unfinished")
        if not self._busy and self._step_done.offered:
            raise RuleViolation("busy is low while step_done is offered")
        for address, beats in self._memory.strays:
            raise BusViolation(
                f"the burst of {beats} beats at {address:#x} is outside the memory of "
                f"{len(self._job.memory):#x} bytes"
            )

    def _check_progress(self, moved: bool) -> None:
        self._quiet_cycles = 0 if moved else self._quiet_cycles + 1
        if self._quiet_cycles > self._job.quiet_limit or self.cycles > self._job.cycle_limit:
            raise RuleViolation(
                f"hung, {self._quiet_cycles} cycles after its last transfer, with "
                f"{len(self._commands.items)} commands left and "
                f"{len(self._step_memories)} steps done"
            )

    def _snapshot(self) -> bytes:
        return bytes(self._memory.data[: len(self._job.memory)])
