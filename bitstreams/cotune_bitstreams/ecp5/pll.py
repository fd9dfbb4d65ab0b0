"""The system's clock, from the board's oscillator."""

from dataclasses import dataclass

from amaranth import Instance, Value

_LEAST_COMPARISON_MHZ = 3.125
_OUTPUT_MHZ = (10, 400)
_VCO_MHZ = 600  # the middle of its range, which is 400 to 800
_LARGEST_FEEDBACK_DIVISOR = 80


@dataclass(frozen=True)
class Pll:
    """A PLL whose output is also its feedback."""

    input_mhz: float
    input_divisor: int
    feedback_divisor: int

    @staticmethod
    def at_most(input_mhz: float, output_mhz: float) -> "Pll":
        """The setting nearest to `output_mhz` that does not exceed it."""
        lowest, highest = _OUTPUT_MHZ
        if not lowest <= output_mhz <= highest:
            raise ValueError(f"the clock is {output_mhz:g} MHz; it must be {lowest} to {highest}")
        choices = [
            Pll(input_mhz, divisor, feedback)
            for divisor in range(1, int(input_mhz / _LEAST_COMPARISON_MHZ) + 1)
            for feedback in range(1, _LARGEST_FEEDBACK_DIVISOR + 1)
        ]
        return max(
            (it for it in choices if it.output_mhz <= output_mhz), key=lambda it: it.output_mhz
        )

    @property
    def output_mhz(self) -> float:
        return self.input_mhz * self.feedback_divisor / self.input_divisor

    @property
    def output_divisor(self) -> int:
        return round(_VCO_MHZ / self.output_mhz)

    def cell(self, oscillator: Value, clock: Value, locked: Value) -> Instance:
        unused = "RST STDBY PHASESEL0 PHASESEL1 PHASEDIR PHASESTEP PHASELOADREG PLLWAKESYNC ENCLKOP"
        return Instance(
            "EHXPLLL",
            *(("i", name, 0) for name in unused.split()),
            # The loop filter that Project Trellis's own generator sets.
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=self.input_divisor,
            p_CLKFB_DIV=self.feedback_divisor,
            p_CLKOP_DIV=self.output_divisor,
            p_CLKOP_CPHASE=self.output_divisor - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=oscillator,
            i_CLKFB=clock,
            o_CLKOP=clock,
            o_LOCK=locked,
        )
