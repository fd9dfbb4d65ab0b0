# amaranth: UnusedElaboratable=no
"""What the system's own wiring hides: the rate of commands, and a 64-bit data port."""

import random
from collections import deque

import pytest
from amaranth.sim import Simulator

from cotune_hw.bus import MEMORY_PORT
from cotune_hw.config import CoreConfig
from cotune_hw.coprocessor import Operation
from cotune_hw.core import Core
from cotune_hw.core.load_store import LoadStoreUnit
from tests.hw.core.programs import DATA, ENTRY, assemble, coprocessor

SMALL = CoreConfig(instruction_cache_bytes=2048, data_cache_bytes=2048)


def serve_reads(bus, memory, generator):
    async def process(sim):
        beats = deque()
        while True:
            sim.set(bus.ar.ready, generator.random() < 0.5)
            sim.set(bus.r.valid, offered := bool(beats) and generator.random() < 0.7)
            if offered:
                sim.set(bus.r.p.data, int.from_bytes(beats.popleft(), "little"))
            *_, taken, burst = await sim.tick().sample(bus.ar.valid & bus.ar.ready, bus.ar.p)
            if taken:
                beats.extend(memory[burst.addr + 8 * i :][:8] for i in range(burst.len + 1))

    return process


def serve_writes(bus, memory, generator):
    """A burst takes effect only as it is answered, which is the latest that AXI allows."""

    async def process(sim):
        bursts, beats = deque(), deque()
        while True:
            for channel in (bus.aw, bus.w):
                sim.set(channel.ready, generator.random() < 0.5)
            complete = bool(bursts) and len(beats) > bursts[0].len
            sim.set(bus.b.valid, answered := complete and generator.random() < 0.15)
            if answered:
                burst = bursts.popleft()
                for index in range(burst.len + 1):
                    beat = beats.popleft()
                    assert beat.last == (index == burst.len)
                    for lane, byte in enumerate(beat.data.to_bytes(8, "little")):
                        if beat.strb >> lane & 1:
                            memory[burst.addr + 8 * index + lane] = byte
            *_, new_burst, burst, new_beat, beat = await sim.tick().sample(
                bus.aw.valid & bus.aw.ready, bus.aw.p, bus.w.valid & bus.w.ready, bus.w.p
            )
            bursts.extend([burst] * new_burst)
            beats.extend([beat] * new_beat)

    return process


def simulate(design, bench, memory, read_buses, write_bus):
    generator = random.Random(0)
    simulator = Simulator(design)
    simulator.add_clock(1e-8)
    for bus in read_buses:
        simulator.add_testbench(serve_reads(bus, memory, generator), background=True)
    simulator.add_testbench(serve_writes(write_bus, memory, generator), background=True)
    simulator.add_testbench(bench)
    simulator.run()


def test_commands_follow_stores_and_then_issue_every_cycle():
    commands = "\n".join(coprocessor(Operation.COMMAND, "t0", "t1", funct) for funct in range(8))
    text = f"""
        li s0, {DATA}; li t0, 2; li t1, -5
        again: sb t0, (s0)
        {commands}
        addi t0, t0, -1; bnez t0, again
    """
    memory = bytearray(assemble(text))
    core = Core(SMALL, has_slot=True)
    seen = []

    async def bench(sim):
        sim.set(core.entry, ENTRY)
        sim.set(core.command.ready, 1)
        for cycle in range(300):
            if sim.get(core.command.valid):
                command = sim.get(core.command.p)
                seen.append((cycle, command.funct, command.rs1, command.rs2, memory[DATA]))
            await sim.tick()
        assert sim.get(core.halted)

    simulate(core, bench, memory, [core.instruction_bus, core.data_read], core.data_write)
    expected = [(funct, turn, 2**32 - 5, turn) for turn in (2, 1) for funct in range(8)]
    assert [tuple(fields) for _, *fields in seen] == expected
    assert seen[15][0] - seen[8][0] == 7


def test_a_wide_port_under_random_stalls():
    generator = random.Random(1)
    memory = bytearray(generator.randbytes(4096))
    expected = bytearray(memory)
    unit = LoadStoreUnit(SMALL, MEMORY_PORT, port_bits=64)

    async def bench(sim):
        for _ in range(300):
            log_size, stores, unsigned = (generator.randrange(n) for n in (4, 2, 2))
            size, value = 1 << log_size, generator.getrandbits(64)
            address = 1024 * generator.randrange(4) + generator.randrange(0, 160, size)
            ports = (unit.x_load, unit.x_store, unit.x_address, unit.x_size, unit.x_unsigned)
            for port, setting in zip(
                ports, (1 - stores, stores, address, log_size, unsigned), strict=True
            ):
                sim.set(port, setting)
            sim.set(unit.x_data, value)
            sim.set(unit.x_strobes, strobes := generator.choice([0xFF, generator.getrandbits(8)]))
            await sim.tick()
            while sim.get(unit.m_wait):
                await sim.tick()
            span = slice(address, address + size)
            if stores:
                for place, byte in enumerate(value.to_bytes(8, "little")[:size], address):
                    expected[place] = byte if strobes >> place % 8 & 1 else expected[place]
            else:
                loaded = int.from_bytes(expected[span], "little", signed=not unsigned)
                assert sim.get(unit.m_data) == loaded % 2**64
        for port, setting in ((unit.x_load, 0), (unit.x_store, 0), (unit.drain, 1)):
            sim.set(port, setting)
        await sim.tick().until(unit.drained)

    simulate(unit, bench, memory, [unit.read_bus], unit.write_bus)
    assert memory == expected


def test_other_port_widths_are_refused():
    with pytest.raises(ValueError, match="port_bits is 128; it must be 32 or 64"):
        LoadStoreUnit(SMALL, MEMORY_PORT, port_bits=128)
