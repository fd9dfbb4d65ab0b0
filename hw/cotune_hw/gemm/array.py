"""The weight-stationary systolic array."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from cotune_hw.slot.multiplier import add_product, multiply, pack_weights, sum_shape
from cotune_hw.slot.pipeline import delay


def _delay_line(m: Module, value: Value, length: int, *, reset: bool = False) -> list[Value]:
    """Entry n is `value`, n cycles later."""
    line = [value]
    for _ in range(length - 1):
        line.append(delay(m, line[-1], reset=reset))
    return line


class SystolicArray(wiring.Component):
    """Multiplies a vector by the weights that it holds: inputs move right and sums move down.

    Takes a vector every cycle, cannot stall, and gives its `sums` `latency` cycles later.

    Each cell also holds its next weight, which the vector that comes with `switch` is the first
    to use. Row r may be written from `r - WEIGHT_LEAD` cycles after one `switch` until
    `WEIGHT_LEAD + 1` cycles before the next, so loading hides behind computing.
    """

    WEIGHT_LEAD = 1

    def __init__(self, rows: int, columns: int, *, packed: bool) -> None:
        share = 2 if packed else 1
        self._cell_columns = [range(c, min(c + share, columns)) for c in range(0, columns, share)]
        self.latency = rows + len(self._cell_columns) + 1
        super().__init__(
            {
                "inputs": In(data.ArrayLayout(8, rows)),
                "switch": In(1),
                "weights": In(data.ArrayLayout(8, columns)),
                "weight_row": In(rows),  # one-hot, or zero
                "sums": Out(data.ArrayLayout(sum_shape(rows), columns)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        rows, width = len(self.weight_row), len(self._cell_columns)
        switches = _delay_line(m, self.switch, rows + width - 1)
        weight_rows = _delay_line(m, delay(m, self.weight_row, self.WEIGHT_LEAD), width)
        inputs = [_delay_line(m, delay(m, self.inputs[r], r + 1), width) for r in range(rows)]

        for place, columns in enumerate(self._cell_columns):
            factor = pack_weights([self.weights[column] for column in columns])
            factor = delay(m, factor, self.WEIGHT_LEAD + place)
            sums: list[Value] = []
            for row in range(rows):
                waiting, active = (Signal(len(factor), reset_less=True) for _ in range(2))
                with m.If(weight_rows[place][row]):
                    m.d.sync += waiting.eq(factor)
                with m.If(switches[row + place]):
                    m.d.sync += active.eq(waiting)
                products = multiply(m, active, inputs[row][place])
                above, sums = sums, [Signal(sum_shape(row + 1), reset_less=True) for _ in columns]
                for index, product in enumerate(products):
                    total = add_product(m, above[index], product) if above else sum(product)
                    m.d.sync += sums[index].eq(total)
            for column, total in zip(columns, sums, strict=True):
                m.d.comb += self.sums[column].eq(delay(m, total, width - 1 - place))
        return m
