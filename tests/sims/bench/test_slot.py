import random

import pytest

from cotune_hw.bus import MemoryTiming
from cotune_hw.coprocessor import Activity
from cotune_sims.bench import RuleViolation, SlotJob, run_slot, run_slot_batch
from tests import copier
from tests.copier import CopierDesign, copy

MEMORY = random.Random(0).randbytes(0x2000)
CHAIN = [copy(0, 0x400, 16), copy(0x400, 0x800, 5, end_step=False), copy(0x808, 0x1000, 1)]


def copied(commands):
    memory = bytearray(MEMORY)
    for funct, source, target in commands:
        size = (funct % 16 + 1) * 8
        memory[target : target + size] = memory[source : source + size]
    return bytes(memory)


def test_stalls_change_the_cycles_but_not_the_memory():
    jobs = [SlotJob(CHAIN, MEMORY)]
    jobs += [SlotJob(CHAIN, MEMORY, stall_probability=0.5, seed=seed) for seed in (1, 1, 2, 3)]
    results = run_slot_batch(CopierDesign(), jobs)
    for result in results:
        assert result.memory == copied(CHAIN)
        assert result.step_memories == [copied(CHAIN[:1]), copied(CHAIN)]
        assert result.activity[Activity.COMPUTE] == len(CHAIN) * copier.THINK_CYCLES
        assert sum(result.activity.values()) == result.cycles
    calm, first, again, *others = (result.cycles for result in results)
    assert calm < first == again
    assert set(others) != {first}


def test_memory_answers_after_its_latency_and_moves_a_beat_a_cycle():
    cases = [(latency, beats) for latency in (1, 22) for beats in (1, 16)]
    jobs = [
        SlotJob([copy(0, 0x400, beats)], MEMORY, timing=MemoryTiming(latency))
        for latency, beats in cases
    ]
    for (latency, beats), result in zip(cases, run_slot_batch(CopierDesign(), jobs), strict=True):
        assert result.activity[Activity.MEMORY] == 2 * (latency + beats)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ((copier.HANG, 0, 0x400), "hung"),
        ((copier.EARLY_IDLE, 0, 0x400), "busy is low while a burst is unfinished"),
        ((copier.EARLY_LAST, 0, 0x400), "last beat does not match"),
        ((copier.DROP_VALID, 0, 0x400), "valid fell before ready"),
        ((copier.REFUSE_ANSWER, 0, 0x400), "ready is low while an answer is due"),
        ((copier.WAKE_UP, 0, 0x400), "busy rose with no command"),
        (copy(0, 0x2000, 1), "0x2000 is outside the memory"),
    ],
)
def test_a_faulty_design_fails(command, message):
    with pytest.raises(RuleViolation, match=message):
        stalls = 0.9 if command[0] == copier.DROP_VALID else 0
        run_slot(CopierDesign(), [command], MEMORY, stall_probability=stalls, quiet_limit=500)
