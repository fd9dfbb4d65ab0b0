"""Loads a design on a fake Zynq."""

import contextlib
from dataclasses import replace

from cotune_host.agent.zynq import Setup, ZynqBoard
from cotune_host.board import Design
from tests.host import fakes

DESIGN = Design("xc7z020clg400-1", 100, fakes.REGISTERS, 0x5000)


def load(linux, loader=None, **changes):
    design = replace(DESIGN, **changes)
    return contextlib.closing(ZynqBoard(Setup(linux, loader), design, fakes.bitstream()))
