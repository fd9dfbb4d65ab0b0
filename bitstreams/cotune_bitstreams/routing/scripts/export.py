"""Packs the design, and writes what a placer needs to know of it and of the chip."""

import json
from pathlib import Path
from typing import Any

PACKED_FILE = "packed.json"  # in the working folder, since a script has no arguments
LUT, FLIP_FLOP, CARRY, MUX = "SLICE_LUTX", "SLICE_FFX", "CARRY4", "SELMUX2_1"
DSP, HALF_RAM, RAM = "DSP48E1_DSP48E1", "RAMB18E1_RAMB18E1", "RAMB36E1_RAMB36E1"
PROCESSORS = "PS7_PS7"
PLACED_KINDS = (LUT, FLIP_FLOP, CARRY, MUX, DSP, HALF_RAM, RAM)


def _cell(context: Any, cell: Any) -> dict[str, Any]:
    ports = [(name, it.net.name, "OUT" in str(it.type)) for name, it in cell.ports if it.net]
    flags = [key for key, _ in cell.attrs if key.startswith(("X_LUT_AS", "X_FF"))]
    flags += [
        key for key, it in cell.params if key.endswith(("REG", "INVERTED")) and "1" in str(it)
    ]
    entry = {
        "kind": str(cell.type),
        "inputs": {name: net for name, net, is_output in ports if not is_output},
        "outputs": {name: net for name, net, is_output in ports if is_output},
        "flags": flags,
    }
    if cell.bel and entry["kind"] not in PLACED_KINDS:
        signals = (name for name, net, _ in ports if not net.startswith("$PACKER"))
        entry["pins"] = {name: _entrance(context, cell, name) for name in signals}
    return entry


def _entrance(context: Any, cell: Any, port: str) -> tuple[int, int]:
    """The tile where a pin meets the fabric's wires. A Zynq's processors span a hundred rows."""
    at = context.getBelLocation(cell.bel)
    is_output = "OUT" in str(cell.ports[port].type)
    pips = context.getPipsDownhill if is_output else context.getPipsUphill
    far_end = context.getPipDstWire if is_output else context.getPipSrcWire
    if cell.type == PROCESSORS:
        ways = list(pips(context.getBelPinWire(cell.bel, port)))
        while len(ways) == 1:  # only a switch box offers a choice
            ways = list(pips(far_end(ways[0])))
        at = context.getPipLocation(ways[0]) if ways else at
    return at.x, at.y


def export(context: Any) -> None:
    context.pack()
    bels = []
    for bel in context.getBels():
        if (kind := context.getBelType(bel)) in PLACED_KINDS:
            at = context.getBelLocation(bel)
            is_memory = kind == LUT and at.z == 0 and bool(context.getBelPinWire(bel, "WE"))
            bels.append((bel, kind, at.x, at.y, at.z, is_memory))
    cells = {name: _cell(context, cell) for name, cell in context.cells}
    Path(PACKED_FILE).write_text(json.dumps({"bels": bels, "cells": cells}), encoding="utf-8")


if __name__ == "__main__":
    export(globals()["ctx"])
