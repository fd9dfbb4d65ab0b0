"""The module `cotune_soc` as a cell, so that every top level builds the very RTL that was timed."""

from amaranth import ClockSignal, Const, Instance, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from cotune_hw import axi3
from cotune_hw.bus import READ_BUS, WRITE_BUS
from cotune_hw.config import CoreConfig, clock_pins
from cotune_hw.control import CONTROL_PINS
from cotune_hw.export import SOC_MODULE

# Seen from what controls the system.
SYSTEM_CONTROL = wiring.Signature(
    {name: member.flip() for name, member in CONTROL_PINS.items()}
    | {"reset": Out(1, init=1), "done": In(1)}
)


class System(wiring.Component):
    """`Soc` with its other clocks tied to the core's. It adds no logic."""

    control: In(SYSTEM_CONTROL)
    read: Out(READ_BUS)
    write: Out(WRITE_BUS)

    def __init__(self, core: CoreConfig) -> None:
        self._clocks = clock_pins(core)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pins = [
            *(("i", name, ClockSignal()) for name in self._clocks),
            ("i", "rst", self.control.reset),
            ("o", "done", self.control.done),
        ]
        for name, member in CONTROL_PINS.items():
            pins.append(("i" if member.flow == In else "o", name, getattr(self.control, name)))
        for name, value in self._bus_pins().items():
            pin = axi3.PREFIX + name
            pins.append(("i" if axi3.MASTER_PINS[pin].flow == In else "o", pin, value))
        m.submodules.soc = Instance(SOC_MODULE, *pins)
        return m

    def _bus_pins(self) -> dict[str, Value]:
        ar, r, aw, w, b = self.read.ar, self.read.r, self.write.aw, self.write.w, self.write.b
        pins = dict.fromkeys(("rid", "bid"), Const(0, axi3.ID_BITS))
        for channel, end in {"ar": ar, "r": r, "aw": aw, "w": w, "b": b}.items():
            pins |= {f"{channel}valid": end.valid, f"{channel}ready": end.ready}
            for name, _ in end.payload.shape():
                if name == "error":
                    pins[f"{channel}resp"] = end.payload.error.replicate(2)
                else:
                    pins[channel + name] = end.payload[name]
        return pins
