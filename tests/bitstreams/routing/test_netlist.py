import json

import pytest

from cotune_bitstreams.routing.netlist import for_router

ZERO, SIGNAL = ["0"] * 48, list(range(2, 50))


@pytest.mark.parametrize(
    ("mode", "addend", "is_kept"),
    [
        ("0000101", ZERO, False),  # the product alone
        ("0010101", ZERO, False),  # with the cascade
        ("0110101", ZERO, True),  # with C
        ("0001100", ZERO, True),
        ("0s10101", ZERO, True),  # a signal chooses
        ("0000101", SIGNAL, True),
    ],
)
def test_only_an_addend_that_is_never_chosen_is_held_high(mode, addend, is_kept):
    ports = {"OPMODE": [99 if it == "s" else it for it in reversed(mode)], "C": addend}
    cell = {"type": "DSP48E1", "connections": ports, "port_directions": dict.fromkeys(ports)}
    text = for_router(json.dumps({"modules": {"top": {"cells": {"dsp": cell}}}}))
    tied = json.loads(text)["modules"]["top"]["cells"]["dsp"]["connections"]["C"]
    assert tied == (addend if is_kept else ["1"] * len(addend))
