import pytest
from amaranth.sim import Simulator

from cotune_hw.coprocessor import Activity
from cotune_hw.step_log import StepLog, StepRecord, parse_log


def test_a_record_holds_totals_beyond_32_bits_while_the_bus_stalls():
    log = StepLog()
    billions = (1 << 40) - 3
    written = bytearray()

    async def bench(sim):
        sim.set(log.cycles, billions)
        sim.set(log.instructions, billions - 1)
        sim.set(log.address, 0x1000)
        sim.set(log.steps_done, 2)
        sim.set(log.running, 1)
        for cycles, activity in enumerate(Activity, start=1):
            sim.set(log.activity, activity)
            await sim.tick().repeat(cycles)
        sim.set(log.step_end.valid, 1)
        await sim.tick().repeat(5)
        assert (sim.get(log.bus.aw.payload.addr), sim.get(log.steps_done)) == (0x1040, 3)
        sim.set(log.bus.w.ready, 1)
        while sim.get(log.bus.w.valid):
            written.extend(sim.get(log.bus.w.payload.data).to_bytes(8, "little"))
            await sim.tick()

    simulator = Simulator(log)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert parse_log(written) == [
        StepRecord(billions + 10, billions - 1, compute=2, memory=3, core=billions + 1, fill=4)
    ]


def test_half_a_record_is_refused():
    with pytest.raises(ValueError, match="48 bytes"):
        parse_log(bytes(48))
