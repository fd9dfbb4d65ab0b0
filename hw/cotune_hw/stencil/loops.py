"""Counters for nested loops."""

from typing import NamedTuple

from amaranth import Module, Mux, Signal, Value

from cotune_hw.slot.pipeline import named


class Loop(NamedTuple):
    turn: Signal  # counts from 1
    last: Value  # this is the last turn
    ends: Value  # the last turn ends in this cycle


def loop(m: Module, turns: Value, step: Value, restart: Value | int = 0) -> Loop:
    """Takes a turn on each `step`, and starts again after the last or on `restart`."""
    turn = Signal(len(turns), init=1)
    last = named(m, turn == turns)
    with m.If(restart):
        m.d.sync += turn.eq(1)
    with m.Elif(step):
        m.d.sync += turn.eq(Mux(last, 1, turn + 1))
    return Loop(turn, last, named(m, last & step))


def progression(m: Module, width: int, step: Value, restart: Value, by: Value | int = 1) -> Signal:
    """Grows from 0 by `by` on each `step`, unless `restart` clears it."""
    value = Signal(width)
    with m.If(restart):
        m.d.sync += value.eq(0)
    with m.Elif(step):
        m.d.sync += value.eq(value + by)
    return value
