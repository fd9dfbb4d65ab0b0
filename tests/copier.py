"""A tiny accelerator that copies memory, and that can be built with a fault."""

from dataclasses import dataclass

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.fifo import SyncFIFO

from cotune_hw.coprocessor import SLOT, Activity

THINK_CYCLES = 10  # counted as COMPUTE in each copy

# Bits of funct above the four that give the number of beats less one.
END_STEP = 0x10
FAULT = 0x20  # with it, the low bits choose one of these faults, and the copy is of 4 beats
HANG, EARLY_IDLE, EARLY_LAST, DROP_VALID, REFUSE_ANSWER, WAKE_UP = range(FAULT, FAULT + 6)


def copy(source, target, beats, end_step=True):
    return (beats - 1 | END_STEP * end_step, source, target)


@dataclass(frozen=True)
class CopierDesign:
    def __str__(self):
        return "copier"

    def build(self):
        return Copier()


class Copier(wiring.Component):
    """Each command copies one burst from rs1 to rs2."""

    def __init__(self):
        super().__init__(SLOT)

    def elaborate(self, platform):
        m = Module()
        m.submodules.beats = beats = SyncFIFO(width=64, depth=16)
        ar, r, aw, w, b = self.read.ar, self.read.r, self.write.aw, self.write.w, self.write.b
        funct = Signal(7)
        timer = Signal(5)
        m.d.comb += [
            r.ready.eq(funct != REFUSE_ANSWER),
            b.ready.eq(1),
            beats.w_en.eq(r.valid),
            beats.w_data.eq(r.payload.data),
            beats.r_en.eq(w.valid & w.ready),
            w.payload.data.eq(beats.r_data),
            w.payload.strb.eq(0xFF),
            w.payload.last.eq(beats.level == 1 + (funct == EARLY_LAST)),
            self.activity.eq(Activity.MEMORY),
        ]
        for request in (ar, aw):
            with m.If(request.ready | (funct == DROP_VALID)):
                m.d.sync += request.valid.eq(0)

        with m.FSM() as fsm:
            with m.State("idle"):
                m.d.comb += self.command.ready.eq(1)
                with m.If(funct == WAKE_UP):
                    m.next = "think"
                with m.If(self.command.valid):
                    command = self.command.payload
                    m.d.sync += [funct.eq(command.funct), timer.eq(0), ar.valid.eq(1)]
                    for request, address in ((ar, command.rs1), (aw, command.rs2)):
                        m.d.sync += request.payload.addr.eq(address)
                        m.d.sync += request.payload.len.eq(command.funct)
                        with m.If(command.funct & FAULT):
                            m.d.sync += request.payload.len.eq(3)
                    m.next = "read"
            with m.State("read"), m.If(r.valid & r.payload.last & (funct != HANG)):
                m.next = "think"
            with m.State("think"):
                m.d.comb += self.activity.eq(Activity.COMPUTE)
                m.d.sync += timer.eq(timer + 1)
                with m.If(timer == THINK_CYCLES - 1):
                    m.d.sync += aw.valid.eq(1)
                    m.next = "write"
            with m.State("write"):
                m.d.comb += w.valid.eq(beats.r_rdy)
                with m.If(b.valid | (~beats.r_rdy & (funct == EARLY_IDLE))):
                    m.next = "report"
            with m.State("report"):
                m.d.comb += self.activity.eq(Activity.FILL)
                m.d.comb += self.step_done.valid.eq((funct & END_STEP).any())
                with m.If(self.step_done.ready | ~self.step_done.valid):
                    m.next = "idle"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m
