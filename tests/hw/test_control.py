import pytest
from amaranth.sim import Simulator

from cotune_hw.control import IDENTITY, Control, Register, Status


def simulate(bench):
    control = Control()
    simulator = Simulator(control)
    simulator.add_clock(1e-8)

    async def run(sim):
        await bench(Host(sim, control), sim, control)

    simulator.add_testbench(run)
    simulator.run()


class Host:
    """An AXI-Lite master that is slow to send data and slow to take answers."""

    def __init__(self, sim, control):
        self._sim, self._control = sim, control

    async def _handshake(self, mine, theirs, *values):
        self._sim.set(mine, 1)
        for _ in range(3):
            _, _, taken, *sampled = await self._sim.tick().sample(theirs, *values)
            if taken:
                self._sim.set(mine, 0)
                return sampled
        pytest.fail("the control port did not answer")

    async def read(self, address):
        pins = self._control
        self._sim.set(pins.s_axi_araddr, address)
        await self._handshake(pins.s_axi_arvalid, pins.s_axi_arready)
        self._sim.set(pins.s_axi_araddr, 0)
        await self._sim.tick().repeat(2)
        answer = (pins.s_axi_rdata, pins.s_axi_rresp)
        data, response = await self._handshake(pins.s_axi_rready, pins.s_axi_rvalid, *answer)
        assert response == 0
        return data

    async def write(self, address, value):
        pins = self._control
        self._sim.set(pins.s_axi_awaddr, address)
        self._sim.set(pins.s_axi_awvalid, 1)
        await self._sim.tick().repeat(2)
        self._sim.set(pins.s_axi_wdata, value)
        await self._handshake(pins.s_axi_wvalid, pins.s_axi_wready & pins.s_axi_awready)
        self._sim.set(pins.s_axi_awvalid, 0)
        await self._sim.tick().repeat(3)
        assert await self._handshake(pins.s_axi_bready, pins.s_axi_bvalid, pins.s_axi_bresp) == [0]


def test_every_address_answers_and_only_registers_hold_values():
    async def bench(host, sim, control):
        addresses = [*range(0, 0x48, 4), 0x108, 0x80C, 0xFFC]
        for address in addresses:
            await host.write(address, 0x1000 + address)
        held = {Register.IDENTITY: IDENTITY, Register.ENTRY: 0x1008, Register.LOG_ADDRESS: 0x100C}
        for address in addresses:
            assert await host.read(address) == held.get(address, 0)
        assert sim.get(control.reset)

    simulate(bench)


def test_a_run_is_busy_until_the_bus_is_quiet_and_keeps_its_wide_counts():
    async def bench(host, sim, control):
        sim.set(control.bus_busy, 1)
        sim.set(control.cycles, 5 << 32 | 6)
        sim.set(control.instructions, 7 << 32 | 8)
        await host.write(Register.RUN, 1)
        assert (sim.get(control.running), sim.get(control.reset)) == (1, 0)
        await host.write(Register.RUN, 0)
        sim.set(control.instructions, 0)
        await host.write(Register.RUN, 1)
        assert (await host.read(Register.STATUS), sim.get(control.running)) == (Status.BUSY, 0)

        sim.set(control.bus_busy, 0)
        await sim.tick()
        assert (await host.read(Register.STATUS), sim.get(control.done)) == (0, 1)
        counts = range(Register.CYCLES_LOW, Register.INSTRUCTIONS_HIGH + 1, 4)
        assert [await host.read(address) for address in counts] == [6, 5, 8, 7]

    simulate(bench)


def test_each_run_starts_with_a_clean_status():
    async def bench(host, sim, control):
        await host.write(Register.RUN, 1)
        sim.set(control.bus_error, 1)
        await sim.tick()
        sim.set(control.bus_error, 0)
        await sim.tick().repeat(2)
        assert await host.read(Register.STATUS) == Status.BUS_ERROR

        await host.write(Register.RUN, 1)
        assert (await host.read(Register.STATUS), sim.get(control.done)) == (Status.BUSY, 0)
        sim.set(control.halted, 1)
        await sim.tick().repeat(2)
        assert await host.read(Register.STATUS) == Status.HALTED

    simulate(bench)
