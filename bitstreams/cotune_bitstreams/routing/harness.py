"""A block between registers, so that it can be routed alone."""

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    DomainRenamer,
    Module,
    ResetSignal,
    Signal,
    Value,
)
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_bitstreams.zynq.mmcm import PumpedClocks
from cotune_hw.clocks import FAST_CLOCK, RATIOS

PART = "xc7z020clg400-1"
CONSTRAINTS = "".join(
    f"set_property PACKAGE_PIN {pin} [get_ports {port}]\n"
    f"set_property IOSTANDARD LVCMOS33 [get_ports {port}]\n"
    for port, pin in {"clock": "H16", "i": "D19", "o": "R14"}.items()
)


class BetweenRegisters(wiring.Component):
    """A shift register feeds the block's inputs and its reset. Its outputs are registered, then
    folded into a second shift register, so that none of its logic is unused.
    """

    clock: In(1)
    i: In(1)
    o: Out(1)

    def __init__(self, block: wiring.Component, pumped_mhz: float | None = None) -> None:
        """With `pumped_mhz`, its clock and the fast one come from an MMCM."""
        self._block, self._pumped_mhz = block, pumped_mhz
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = ClockDomain()
        m.submodules.part = self._block
        inputs: list[Value] = [ResetSignal()]
        outputs: list[Value] = []
        # A system makes its own fast domain from a pin, and two may not share a name.
        has_pin = FAST_CLOCK.pin in self._block.signature.members
        fast = "outer_fast" if has_pin else FAST_CLOCK.domain
        for path, member, port in self._block.signature.flatten(self._block):
            if not isinstance(value := Value.cast(port), Signal):
                continue
            if len(path) == 1 and path[0] in RATIOS:
                m.d.comb += value.eq(ClockSignal("sync" if RATIOS[path[0]] == 1 else fast))
            else:
                (inputs if member.flow == In else outputs).append(value)
        fed = Signal(len(Cat(inputs)), reset_less=True)
        taken = Signal(len(Cat(outputs)), reset_less=True)
        folded = Signal.like(taken)
        source = ClockSignal()
        if self._pumped_mhz:
            m.domains += ClockDomain(fast, reset_less=True)
            clocks = PumpedClocks(self._pumped_mhz)
            m.submodules.clocks = DomainRenamer({FAST_CLOCK.domain: fast})(clocks)
            source = clocks.source
        m.d.comb += [source.eq(self.clock), Cat(inputs).eq(fed), self.o.eq(folded[-1])]
        m.d.sync += [
            fed.eq(Cat(self.i, fed)),
            taken.eq(Cat(outputs)),
            folded.eq(folded << 1 ^ taken),
        ]
        return m
