"""The C for one register block of a convolution, and the packed constants that it reads.

A paired block multiplies an input by `w0 + w1 * 2^16`, which gives two products at once. Two
such results, plus `PAIR_OFFSET`, still keep both halves within 0 to 65535 for any int8 operands.
The upper half goes to the second filter's sum and the whole word to the first's. At the end,
the second sum times 2^16 is taken from the first. The offsets are taken out of the biases.
"""

import itertools
import math

import numpy as np

from cotune_sw.c_text import braces, lines
from cotune_sw.kernels.machine import FLOAT_LATENCY, MULTIPLY_LATENCY
from cotune_sw.kernels.scalar.block_plan import BlockPlan, Loop, anchors, strided_offsets
from cotune_sw.kernels.scalar.packing import block_members, folded_bias, records
from cotune_sw.kernels.scalar.products import Product
from cotune_sw.kernels.scalar.straight_line import StraightLine
from cotune_sw.operators import Convolution

_HALF_OFFSET = 0x7FFF
PAIR_OFFSET = _HALF_OFFSET * 0x10001
_INLINE = "static inline __attribute__((always_inline)) void"


def pack_filters(plan: BlockPlan, whole: Convolution | None = None) -> np.ndarray:
    """One record for each block of filters, with its weights in the order of their use.

    If the plan is for one pass, `whole` has the weights of all passes, one after another.
    """
    operator, block = whole or plan.operator, plan.schedule.block
    chosen = block_members(len(operator.weights), operator.groups, block.filters)
    terms = plan.operator.weights[0].size
    loops = [(it.turns, it.weight_step) for it in (*plan.loops, *plan.unrolled)]
    order = strided_offsets([(operator.weights[0].size // terms, terms), *loops])
    weights = operator.weights.reshape(len(operator.weights), -1)[:, order][chosen].swapaxes(1, 2)
    bias = folded_bias(operator)[chosen]
    if block.paired:
        weights = weights[..., 0::2] + (weights[..., 1::2].astype(np.int32) << 16)
        bias -= _HALF_OFFSET * (len(order) // 2)
        bias[:, 0::2] += bias[:, 1::2] << 16
    numbers = {name: it[chosen].astype(np.int32) for name, it in plan.finish.constants().items()}
    return records({"bias": bias.astype(operator.bias.dtype), **numbers, "weights": weights})


class BlockWriter:
    """Writes `LOCAL(block)`. The sum `s2_1` belongs to pixel 2 and filter 1 of the block."""

    def __init__(self, plan: BlockPlan) -> None:
        self._plan = plan
        self._block = block = plan.schedule.block
        self._dtype = plan.operator.dtype
        _, width, channels = plan.operator.output_shape
        self._pixel_offsets = [
            (y * width + x) * channels for y in range(block.rows) for x in range(block.columns)
        ]
        self._outputs = list(
            itertools.product(range(block.filters), range(block.rows * block.columns))
        )
        self._sums = [f"s{pixel}_{filter}" for filter, pixel in self._outputs]
        self._weight = "int32_t" if block.paired else self._dtype.c_type
        offsets = (self._pixel_offsets[pixel] + filter for filter, pixel in self._outputs)
        self._output_anchors = anchors(offsets, self._dtype)

    def function(self) -> str:
        element = self._dtype.c_type
        return self._block_function(
            f"{element} *out, const {element} *in, const LOCAL(filters) *filters",
            f"PIN(filters); const {self._weight} *w = filters->weights;",
            self._with_loops() if self._plan.loops else self._without_loops(),
        )

    def pass_functions(self) -> str:
        """A `LOCAL(block)` that adds to sums in memory, and `LOCAL(finish)`, which ends them."""
        element, value = self._dtype.c_type, self._dtype.accumulator.c_type
        places = {name: f"sums[{index}]" for index, name in enumerate(self._sums)}
        block = self._block_function(
            f"{value} *sums, const {element} *in, const {self._weight} *w",
            "PIN(sums);",
            self._loads(places),
            self._loops(),
            "PIN(sums);",
            *(f"{place} = {name};" for name, place in places.items()),
        )
        finish = braces(
            f"LOCAL(finish)({element} *out, const {value} *sums, const LOCAL(filters) *filters)",
            self._loads(places),
            self._finish_all(),
        )
        return lines(block + "\n", _INLINE, finish)

    def _block_function(self, parameters: str, setup: str, *body: str) -> str:
        block = self._block
        return lines(
            f"/* {block.rows}x{block.columns} pixels of {block.filters} filters. */",
            _INLINE,
            braces(
                f"LOCAL(block)({parameters})",
                setup,
                *_pointers(f"const {self._dtype.c_type}", "in", self._plan.input_anchors),
                f"uint32_t offset = {PAIR_OFFSET:#x}; PIN(offset);" if block.paired else "",
                *body,
            ),
        )

    def _with_loops(self) -> str:
        biases = (f"filters->bias[{filter}]" for filter, _ in self._outputs)
        start = self._loads(dict(zip(self._sums, biases, strict=True)))
        return lines(start, self._loops(), "PIN(filters);", self._finish_all())

    def _loads(self, places: dict[str, str]) -> str:
        code = self._code()
        for name, place in places.items():
            code.load(name, place)
        return code.text()

    def _loops(self) -> str:
        turn = self._code(self._sums)
        self._multiply(turn, finishes=False)
        return self._nest(self._plan.loops, turn.text())

    def _finish_all(self) -> str:
        code = self._code(self._sums)
        for filter, pixel in self._outputs:
            self._finish(code, pixel, filter)
        return lines(*_pointers(self._dtype.c_type, "out", self._output_anchors), code.text())

    def _without_loops(self) -> str:
        code = self._code()
        self._multiply(code, finishes=True)
        return lines(*_pointers(self._dtype.c_type, "out", self._output_anchors), code.text())

    def _code(self, declared: list[str] | None = None) -> StraightLine:
        return StraightLine(self._dtype.accumulator.c_type, self._plan.registers, declared or ())

    def _nest(self, loops: list[Loop], turn: str) -> str:
        """Each loop ends when `w` has passed its weights, which saves counting."""
        (turns, step, _), *inner = loops
        turn_weights = self._plan.turn.terms * self._plan.turn.lanes
        weights = turn_weights * turns * math.prod(loop.turns for loop in inner)
        if inner:
            body = self._nest(inner, turn)
            step -= inner[0].turns * inner[0].input_step
        else:
            body = lines(turn, f"w += {turn_weights}; PIN(w);")
        pointers = _names("in", self._plan.input_anchors).values()
        end = f"end{len(inner)}"
        return lines(
            f"const void *{end} = w + {weights}; PIN({end});",
            braces(
                "do",
                body,
                *(f"{name} += {step}; PIN({name});" for name in pointers),
                tail=f"while (w != {end});",
            ),
        )

    def _multiply(self, code: StraightLine, *, finishes: bool) -> None:
        products = self._plan.turn.products()
        last = {(product.pixel, product.lane): product for product in products}
        for index, product in enumerate(products):
            x, w = self._operands(code, product)
            # The next product's operands load while this one is computed.
            self._operands(code, products[min(index + 1, len(products) - 1)])
            if self._block.paired:
                self._accumulate_pair(code, product, x, w)
            else:
                self._accumulate(code, product, x, w)
            if finishes and last[product.pixel, product.lane] == product:
                size = 1 + self._block.paired
                for filter in range(product.lane * size, (product.lane + 1) * size):
                    self._finish(code, product.pixel, filter)

    def _operands(self, code: StraightLine, product: Product) -> tuple[str, str]:
        index = product.term * self._plan.turn.lanes + product.lane
        value = f"x{product.input.row}_{product.input.column}_{product.input.channel}"
        if value not in code:
            offset = int(self._plan.input_offsets[product.pixel, product.term])
            code.load(value, _place("in", self._plan.input_anchors, offset))
        return value, code.load(f"w{index}", f"w[{index}]")

    def _sum(self, code: StraightLine, pixel: int, filter: int) -> tuple[str, str]:
        """A sum's name, and the name of its value so far: the bias, before the first product."""
        total = f"s{pixel}_{filter}"
        if total in code:
            return total, total
        return total, code.load(f"bias{filter}", f"filters->bias[{filter}]")

    def _accumulate(self, code: StraightLine, product: Product, x: str, w: str) -> None:
        total, before = self._sum(code, product.pixel, product.lane)
        if self._dtype.is_floating and before == total:
            text = f"ACCUMULATE({total}, {x}, {w});"
            code.emit(text, total, x, w, changes=total, latency=FLOAT_LATENCY)
        elif self._dtype.is_floating:
            code.assign(total, f"{x} * {w} + {before}", x, w, before, latency=FLOAT_LATENCY)
        else:
            term = self._product(code, product, x, w)
            code.assign(total, f"(uint32_t){before} + {term}", before, term)

    def _accumulate_pair(self, code: StraightLine, product: Product, x: str, w: str) -> None:
        term = self._product(code, product, x, w)
        both = f"t{product.term // 2}_{product.pixel}_{product.lane}"
        if product.term % 2 == 0:
            code.assign(both, f"offset + {term}", term)
            return
        code.assign(both, f"(uint32_t){both} + {term}", both, term)
        for filter, part in enumerate((both, f"((uint32_t){both} >> 16)"), 2 * product.lane):
            total, before = self._sum(code, product.pixel, filter)
            code.assign(total, f"(uint32_t){before} + {part}", before, both)

    def _product(self, code: StraightLine, product: Product, x: str, w: str) -> str:
        name = f"p{product.term}_{product.pixel}_{product.lane}"
        return code.assign(name, f"{x} * {w}", x, w, latency=MULTIPLY_LATENCY)

    def _finish(self, code: StraightLine, pixel: int, filter: int) -> None:
        total = f"s{pixel}_{filter}"
        if self._block.paired and filter % 2 == 0:
            upper = f"s{pixel}_{filter + 1}"
            code.assign(total, f"{total} - ((uint32_t){upper} << 16)", total, upper)
        for name in self._plan.finish.constant_names:
            code.load(f"{name}{filter}", f"filters->{name}[{filter}]")
        place = _place("out", self._output_anchors, self._pixel_offsets[pixel] + filter)
        self._plan.finish.write(code, total, place, str(filter))


def _names(base: str, anchor_of: dict[int, int]) -> dict[int, str]:
    return {anchor: f"{base}{i}" for i, anchor in enumerate(dict.fromkeys(anchor_of.values()))}


def _pointers(element: str, base: str, anchor_of: dict[int, int]) -> list[str]:
    return [
        f"{element} *{name} = {base} + {anchor}; PIN({name});"
        for anchor, name in _names(base, anchor_of).items()
    ]


def _place(base: str, anchor_of: dict[int, int], offset: int) -> str:
    anchor = anchor_of[offset]
    return f"{_names(base, anchor_of)[anchor]}[{offset - anchor}]"
