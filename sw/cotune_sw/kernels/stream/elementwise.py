"""Element-wise float32 operators on streams. A job is a few rows of the two innermost loops."""

from cotune_hw.core.streams.encoding import Copy
from cotune_sw.c_text import lines, literal
from cotune_sw.kernel import Kernel, Unsupported
from cotune_sw.kernels.float_map import SIGN_FACTOR, FloatMapPlan
from cotune_sw.kernels.plan import Grain, Grains
from cotune_sw.kernels.schedule import Streamed
from cotune_sw.kernels.stream.instructions import Span, copy_box, copy_cycles, keeping_nan
from cotune_sw.kernels.stream.jobs import Axis, Jobs
from cotune_sw.kernels.stream.sums import Sums
from cotune_sw.operators import Add, DType, Elementwise
from cotune_sw.shapes import Loop

_FORMS = {
    "add": ["fadd.s {d}, f0, f1"],
    "subtract": ["fsub.s {d}, f0, f1"],
    "multiply": ["fmul.s {d}, f0, f1"],
    "clip": ["fmv.s {d}, f0"],
    "abs": ["fabs.s {d}, f0"],
    "sign": ["fmul.s {d}, f0, %[factor]", "fmul.s {d}, {s}, %[factor]"],
    "leaky_relu": [
        "fmv.s {d}, f0",
        f"{keeping_nan('min')} {{t}}, {{s}}, %[zero]",
        f"{keeping_nan('max')} {{d}}, {{s}}, %[zero]",
        "fmadd.s {d}, {t}, %[slope], {s}",
    ],
}


class MapPlan(FloatMapPlan[Streamed]):
    def __init__(self, operator: Add | Elementwise, schedule: Streamed) -> None:
        super().__init__(operator, schedule)
        loops, parameters = self._map.loops, self._map.parameters
        rows, columns, sums = schedule.tile_rows, schedule.tile_columns, schedule.sums
        if columns % sums:
            raise Unsupported("the tile is not made of whole blocks")
        single = Loop(1, (0,) * len(loops[0].steps))
        self._loops = [single, *loops][-max(len(loops), 2) :]
        *outer, down, across = self._loops
        parts = [*[1] * len(outer), rows, columns]
        axes = [
            Axis(f"at{n}", it.turns, part)
            for n, (it, part) in enumerate(zip(self._loops, parts, strict=True))
        ]
        # An operand is copied once along an axis over which it is broadcast.
        self._boxes = [
            (columns if along else 1, Span(rows if below else 1, below))
            for below, along in zip(down.steps, across.steps, strict=True)
        ]
        operands = {
            f"operand{n}": words * span.turns for n, (words, span) in enumerate(self._boxes[1:])
        }
        self._jobs = Jobs(axes, operands, rows * columns)
        steps = (*across.steps[1:], 1)
        row_steps = (*(words * bool(span.stride) for words, span in self._boxes[1:]), columns)
        blocks = [Loop(columns // sums, tuple(sums * it for it in steps)), Loop(rows, row_steps)]
        floats = {"zero": 0.0, "slope": parameters[0]} if parameters else {}
        floats |= {"factor": SIGN_FACTOR} if self._map.function == "sign" else {}
        self._sums = Sums(
            Loop(sums, steps),
            (),
            blocks,
            _FORMS[self._map.function],
            clamp=self._map.clamp,
            floats={name: literal(it, DType.FLOAT32) for name, it in floats.items()},
        )

    def kernel(self) -> Kernel:
        operator, buffers = self._map, ["result", *self._jobs.operands]
        store, *fetches = (
            copy_box(
                Copy.IN if index else Copy.OUT,
                f"(float *){address}"
                + "".join(f" + at{n} * {it.steps[index]}" for n, it in enumerate(self._loops)),
                buffers[index],
                *self._boxes[index],
            )
            for index, address in enumerate(["output", *operator.addresses])
        )
        compute = self._sums.code(*buffers[1:], "result")
        return self._jobs.kernel(
            operator.function, operator.inputs, lines(*fetches), compute, store, operator.constants
        )

    def rough_cycles(self) -> float:
        store, *fetches = (copy_cycles(*box) for box in self._boxes)
        return self._jobs.rough_cycles(sum(fetches), self._sums.rough_cycles(), store)

    def grains(self) -> Grains:
        part = self._jobs.axes[-len(self._map.loops)].part
        return Grain(part, 2 * part), None, None
