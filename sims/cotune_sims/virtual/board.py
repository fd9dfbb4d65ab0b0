"""The agent on a virtual chip, serving in a thread of this process."""

import contextlib
import functools
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from cotune_bitstreams.shell.rtl import SOC_FILE, TOP_FILE
from cotune_host.agent.loaders import FPGA_MANAGER, PYNQ
from cotune_host.agent.server import Agent, listen
from cotune_host.agent.zynq import Setup
from cotune_host.board import Design
from cotune_host.errors import BuildError
from cotune_host.manifest import BuildFolder
from cotune_host.streams import SerialAddress, SerialStream, TcpAddress
from cotune_hw.bus import MemoryTiming
from cotune_sims.virtual.cable import NullModem
from cotune_sims.virtual.chip import Chip, stand_in_bitstream
from cotune_sims.virtual.linux import VirtualLinux
from cotune_sims.virtual.server import VirtualBoard
from cotune_sims.zynq import SimulatedZynq


def verilog_of(build: BuildFolder) -> str:
    return "".join(build.read(name).decode() for name in (SOC_FILE, TOP_FILE))


class VirtualZynq(VirtualBoard):
    """Can hold the design of each of `builds`, whose memory has the timing given with it.

    It listens at `address`, or on a pseudo-terminal if that is None, until `close`.
    """

    def __init__(
        self,
        builds: Mapping[BuildFolder, MemoryTiming],
        address: TcpAddress | None,
        token: bytes,
        loader: str = PYNQ,
    ) -> None:
        self._builds = list(builds)
        designs = {verilog_of(build): timing for build, timing in builds.items()}
        with contextlib.ExitStack() as self._held:
            root = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="cotune-")))
            self.chip = Chip(self._builds[0].manifest.part, designs)
            self._held.callback(self.chip.close)
            self.linux = VirtualLinux(root, self.chip, has_pynq=loader != FPGA_MANAGER)
            self.setup = Setup(self.linux, stand_in=self._stand_in)
            agent = Agent(self.setup, token)
            self.url, serve = self._open(agent, address)
            for verilog, timing in designs.items():
                SimulatedZynq(verilog, timing).close()  # compiled now, so that no client times out
            self._thread = threading.Thread(target=serve)
            self._thread.start()
            self._held.callback(self._thread.join)
            self._held.callback(agent.stop)
            self._held = self._held.pop_all()

    def _open(self, agent: Agent, address: TcpAddress | None) -> tuple[str, Callable[[], None]]:
        if address is not None:
            listener = self._held.enter_context(listen(address))
            url = str(address._replace(port=listener.getsockname()[1]))
            return url, functools.partial(agent.serve_tcp, listener)
        cable = self._held.enter_context(contextlib.closing(NullModem()))
        own, other = map(SerialAddress, cable.ports)
        stream = self._held.enter_context(contextlib.closing(SerialStream(own)))
        return str(other), functools.partial(agent.serve_serial, stream)

    def _stand_in(self, design: Design) -> bytes:
        for build in self._builds:
            if build.manifest.registers.values == design.registers.values:
                return stand_in_bitstream(build.manifest.part, verilog_of(build))
        known = ", ".join(f"{it.manifest.design} for {it.manifest.board}" for it in self._builds)
        raise BuildError(
            f"this virtual board has the RTL of other builds ({known}); start it on this one"
        )
