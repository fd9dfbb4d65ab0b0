"""The clock plan: the system's clock inputs, for RTL, simulators and top levels alike."""

from typing import NamedTuple

SYSTEM_PIN = "clk"


class GatedClock(NamedTuple):
    """The system's clock again, on a pin of its own. In hardware the two are tied together.

    A simulator may skip each of its edges before which the output `awake_pin` is low.
    """

    domain: str

    @property
    def pin(self) -> str:
        return f"{self.domain}_clk"

    @property
    def awake_pin(self) -> str:
        return f"{self.domain}_awake"


SLOT_CLOCK, UNIT_CLOCK = GatedClock("slot"), GatedClock("unit")
ALL_PINS = (SYSTEM_PIN, SLOT_CLOCK.pin, UNIT_CLOCK.pin)
