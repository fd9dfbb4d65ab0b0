"""Registers between an accelerator and the rest of the system."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from cotune_hw.bus import MemoryPort
from cotune_hw.coprocessor import Activity, slot_signature


class SlotBoundary(wiring.Component):
    """An accelerator whose every input comes from a register on its own clock.

    So while that clock is stopped, a simulator has no reason to evaluate any of its logic. The
    clock may be stopped for any edge before which `awake` is low.

    Commands take one cycle and pass every other cycle. Answers from memory take one cycle and
    pass at full rate; requests and written data take none. `step_done` takes one cycle.
    `busy` covers these registers too, and `activity` is CORE while the accelerator is idle.
    """

    def __init__(self, accelerator: wiring.Component, port: MemoryPort) -> None:
        self._accelerator = accelerator
        super().__init__({**slot_signature(port).members, "awake": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.accelerator = inner = self._accelerator

        _register(m, self.command, inner.command, ready=~inner.command.valid)
        _register(m, inner.step_done, self.step_done, ready=~self.step_done.valid)
        answers = [(self.read.r, inner.read.r), (self.write.b, inner.write.b)]
        for source, sink in answers:
            _register(m, source, sink, ready=~sink.valid | sink.ready)
        requests = {
            "ar": (inner.read.ar, self.read.ar),
            "aw": (inner.write.aw, self.write.aw),
            "w": (inner.write.w, self.write.w),
        }
        for name, (source, sink) in requests.items():
            _skid(m, source, sink, name)

        m.d.comb += self.busy.eq(inner.busy | inner.command.valid | self.step_done.valid)
        m.d.comb += self.activity.eq(Activity.CORE)
        with m.If(inner.busy):
            m.d.comb += self.activity.eq(inner.activity)
        # Bus traffic implies `busy`, but only for an accelerator that keeps its contract.
        traffic = Cat(end.valid for ends in (*answers, *requests.values()) for end in ends)
        m.d.comb += self.awake.eq(self.busy | self.command.valid | traffic.any())
        return m


def _register(m: Module, source: stream.Interface, sink: stream.Interface, ready: Value) -> None:
    m.d.comb += source.ready.eq(ready)
    with m.If(source.valid & source.ready):
        m.d.sync += [sink.valid.eq(1), sink.payload.eq(source.payload)]
    with m.Elif(sink.ready):
        m.d.sync += sink.valid.eq(0)


def _skid(m: Module, source: stream.Interface, sink: stream.Interface, name: str) -> None:
    """Passes data straight through, and holds what the sink refuses, so `ready` is a register."""
    full = Signal(name=f"{name}_full")
    held = Signal(source.payload.shape(), name=f"{name}_held", reset_less=True)
    m.d.comb += [source.ready.eq(~full), sink.valid.eq(full | source.valid)]
    m.d.sync += full.eq(sink.valid & ~sink.ready)
    with m.If(full):
        m.d.comb += sink.payload.eq(held)
    with m.Else():
        m.d.comb += sink.payload.eq(source.payload)
        m.d.sync += held.eq(source.payload)
