"""Programs for a board whose files are under ROOT: `python board.py ROOT PROGRAM ARGUMENT...`."""

import sys

from tests.pynq import jail

jail.enter(sys.argv[1])

from concurrent.futures import ThreadPoolExecutor  # noqa: E402
from pathlib import Path  # noqa: E402

from cotune_host import Model  # noqa: E402
from cotune_host.agent import zynq  # noqa: E402
from cotune_host.agent.linux import Linux  # noqa: E402
from tests.host import fakes  # noqa: E402


class Kernel(fakes.FakeLinux):
    """PYNQ writes the FPGA manager's attributes itself, so they take effect at the next access."""

    pynq = Linux.pynq

    def map_registers(self, address):
        if address == fakes.REGISTERS.base:
            self.configure()
        return super().map_registers(address)


def model(build):
    """A user's program that keeps inference in a thread of its own."""

    def infer():
        with Model(build) as loaded:
            return loaded.run(b"abcdef")

    setup = zynq.Setup(LINUX)
    zynq.Setup = lambda: setup
    with ThreadPoolExecutor(1) as thread:
        print(thread.submit(infer).result().hex())


def own_design(bitstream):
    """A user's program that knows nothing of cotune."""
    import pynq

    pynq.Bitstream(bitstream).download()
    with pynq.allocate(shape=(4,), dtype="u1") as buffer:
        buffer[:] = list(b"mine")
        buffer.flush()
    print(hex(pynq.MMIO(0xF8000170).read()))


LINUX = Kernel(Path(sys.argv[1]), boot=False)
{"agent": lambda: fakes.run_agent(LINUX), "model": model, "own": own_design}[sys.argv[2]](
    *sys.argv[3:]
)
