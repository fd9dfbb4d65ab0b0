"""GP0 under the bursts that an ARM's load-multiple and memcpy make."""

from amaranth.sim import Simulator

from cotune_bitstreams.zynq.gp0 import BASE_ADDRESS, Gp0

FIXED, INCREMENTING = 0, 1


async def transfer(ctx, port, channel, **fields):
    """Offers fields on a channel, or with none takes an answer late and returns it."""
    pin = {name: getattr(port, channel + name) for name in ("valid", "ready", *fields)}
    for name, value in fields.items():
        ctx.set(pin[name], value)
    ours, theirs = (pin["valid"], pin["ready"]) if fields else (pin["ready"], pin["valid"])
    await ctx.tick().repeat(1 if fields else 7)
    ctx.set(ours, 1)
    answer = {"r": (port.rid, port.rdata, port.rlast), "b": (port.bid,)}.get(channel, ())
    values = await ctx.tick().sample(*answer).until(theirs)
    ctx.set(ours, 0)
    return tuple(values)


def simulate(*masters):
    """Returns the writes that reached the registers. Each reads as its address plus 0x1000."""
    port, writes = Gp0(), []

    async def registers(ctx):
        bus = port.registers
        sampled = (bus.request & ~bus.done, bus.write, bus.address, bus.write_data)
        async for _, _, asked, write, address, value in ctx.tick().sample(*sampled):
            if asked and write:
                writes.append((address, value))
            ctx.set(bus.read_data, 0x1000 + address)
            ctx.set(bus.done, asked)

    simulator, finished = Simulator(port), []
    simulator.add_clock(1e-8)
    simulator.add_process(registers)
    for master in masters:

        async def bench(ctx, master=master):
            await master(ctx, port)
            finished.append(master)

        simulator.add_testbench(bench)
    simulator.run_until(2e-5)
    assert len(finished) == len(masters)
    return writes


async def read(ctx, port, address, beats, burst=INCREMENTING):
    await transfer(ctx, port, "ar", id=0xABC, addr=address, len=beats - 1, size=2, burst=burst)
    return [await transfer(ctx, port, "r") for _ in range(beats)]


async def write(ctx, port, address, strobes):
    length = len(strobes) - 1
    await transfer(ctx, port, "aw", id=0x123, addr=address, len=length, size=2, burst=INCREMENTING)
    for beat, strobe in enumerate(strobes):
        await transfer(ctx, port, "w", data=beat + 5, strb=strobe, last=beat == length)
    assert await transfer(ctx, port, "b") == (0x123,)


def test_reads_and_writes_at_once_keep_their_ids():
    async def reader(ctx, port):
        expected = [(0xABC, 0x1010 + 4 * beat, beat == 15) for beat in range(16)]
        assert await read(ctx, port, BASE_ADDRESS + 0x10, 16) == expected
        fixed = await read(ctx, port, BASE_ADDRESS + 8, 2, FIXED)
        assert fixed == [(0xABC, 0x1008, 0), (0xABC, 0x1008, 1)]
        assert await read(ctx, port, 0x7FFF_FFF8, 2) == [(0xABC, 0, 0), (0xABC, 0, 1)]

    async def writer(ctx, port):
        await write(ctx, port, BASE_ADDRESS + 0x20, [0xF, 0x3, 0xF])
        await write(ctx, port, BASE_ADDRESS + 0x1020, [0xF, 0xF])

    assert simulate(reader, writer) == [(0x20, 5), (0x28, 7)]
