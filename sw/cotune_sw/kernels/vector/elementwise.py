"""Kernels that run along memory in strips of one vector."""

import math

import numpy as np

from cotune_sw.c_text import braces, kernel_source, lines, literal, rolled_loop, step_function
from cotune_sw.kernel import Kernel
from cotune_sw.kernels.float_map import SIGN_FACTOR, FloatMapPlan
from cotune_sw.kernels.plan import Grain, Grains, Plan
from cotune_sw.kernels.scalar.elementwise import add_rescaling
from cotune_sw.kernels.scalar.finish import Finish, cheapest_rescaling, check_rescaling
from cotune_sw.kernels.scalar.layer_norm import each_run
from cotune_sw.kernels.schedule import Vectored
from cotune_sw.kernels.vector import finish
from cotune_sw.kernels.vector.assembly import MACRO, Code, Group, allocate, beats, check_length
from cotune_sw.operators import (
    ADD_HEADROOM_BITS,
    Add,
    Clamp,
    DType,
    Elementwise,
    LayerNorm,
    Rescale,
)

_FLOAT_NAMES = {"add": "vfadd", "subtract": "vfsub", "multiply": "vfmul"}
_UNCLAMPED = DType.FLOAT32.range
_ONE = 0x3F800000
_LEAST_SLICE = 2048  # elements


def _strips(schedule: Vectored, count: int, body: Code) -> str:
    """Runs `body` for each strip, which starts at element `at`."""
    check_length(schedule, schedule.length)
    start = Code(schedule, body.dtype)
    start.set_length(f"MIN({count} - at, {schedule.length})")
    return rolled_loop("at", count, str(start), str(body), step=schedule.length)


def _strip_cycles(schedule: Vectored, count: int, operations: int, moved_bytes: int) -> float:
    each = max(beats(schedule, min(schedule.length, count)), 6)
    return math.ceil(count / schedule.length) * (operations * each + 20) + count * moved_bytes / 4


class IntegerAddPlan(Plan[Add, Vectored]):
    def __init__(self, operator: Add, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        self._count = math.prod(operator.input_shape)
        check_rescaling(schedule.rescaling, add_rescaling(operator))
        self._terms, self._spare = allocate(schedule, 2, 4)

    def kernel(self) -> Kernel:
        operator, code = self.operator, Code(self.schedule, DType.INT8)
        assert operator.input_rescales
        for side in range(2):
            code.load(self._spare[side], f"in{side} + at", 8)
        for side, term in enumerate(self._terms):
            code.widen(term, self._spare[side])
        sides = zip(self._terms, operator.input_zero_points, operator.input_rescales, strict=True)
        for term, zero_point, rescale in sides:
            code.apply("vadd", term, term, -zero_point)
            self._raise_and_rescale(code, term, rescale)
        total = self._terms[0]
        code.apply("vadd", total, *self._terms)
        ending = Finish.of(operator, self.schedule.rescaling)
        finish.finish_sums(code, ending, [total], self._spare, _numbers(ending))
        code.store_elements([total], ["out + at"])
        body = [_strips(self.schedule, self._count, code)]
        title = f"int8 add, {self._count} elements, on vectors"
        return Kernel(kernel_source(title, DType.INT8, body, [MACRO], inputs=2))

    def _raise_and_rescale(self, code: Code, term: Group, rescale: Rescale) -> None:
        # The input with the larger scale is only halved.
        halves = (rescale.multiplier[0], rescale.shift[0]) == (1 << 30, 0)
        code.apply("vsll", term, term, ADD_HEADROOM_BITS - int(halves))
        if not halves:
            form = cheapest_rescaling(rescale, 255 << ADD_HEADROOM_BITS)
            ending = Finish(Clamp(-math.inf, math.inf), rescale, 0, form)
            finish.rescale(code, ending, [term], self._spare, _numbers(ending))

    def rough_cycles(self) -> float:
        operations = finish.rough_operations(Finish.of(self.operator, self.schedule.rescaling))
        return _strip_cycles(self.schedule, self._count, 14 + operations, 1)

    def grains(self) -> Grains:
        return Grain(self.schedule.length, _LEAST_SLICE), None, None


def _numbers(ending: Finish) -> finish.Constant:
    constants = finish.constants_of(ending)
    return lambda name, _: int(constants[name][0])


class MapPlan(FloatMapPlan[Vectored]):
    def __init__(self, operator: Add | Elementwise, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        self._values, self._spare = allocate(schedule, 2, 1)

    def kernel(self) -> Kernel:
        operator, code = self._map, Code(self.schedule, DType.FLOAT32)
        *outer, inner = operator.loops
        names = ["out", "a", "b"][: len(inner.steps)]
        for name, step, value in zip(names[1:], inner.steps[1:], self._values, strict=False):
            if step:
                code.load(value, f"{name} + at")
            else:
                code.move(value, f"*{name}", "vfmv")
        self._compute(code)
        code.store(self._values[0], "out + at")
        pointers = (
            f"{'const ' * bool(index)}float *{name} = (float *){address}"
            + "".join(f" + turn{level} * {it.steps[index]}" for level, it in enumerate(outer))
            + ";"
            for index, (name, address) in enumerate(
                zip(names, ["output", *operator.addresses], strict=True)
            )
        )
        body = lines(*pointers, _strips(self.schedule, inner.turns, code))
        for level, loop in reversed(list(enumerate(outer))):
            body = rolled_loop(f"turn{level}", loop.turns, body)
        source = step_function(f"{operator.function}, on vectors", operator.inputs, body, [MACRO])
        return Kernel(source, operator.constants)

    def _compute(self, code: Code) -> None:
        operator, (value, other), (spare,) = self._map, self._values, self._spare
        if operator.function == "clip":
            code.apply("vand", spare, value, finish.MAGNITUDE)
            finish.clamp_numbers(code, operator.clamp, value, spare)
            return
        if operator.function == "abs":
            code.apply("vand", value, value, finish.MAGNITUDE)
        elif operator.function == "sign":
            for _ in range(2):
                code.apply("vfmul", value, value, literal(SIGN_FACTOR, DType.FLOAT32))
        elif operator.function == "leaky_relu":
            # The factor is the slope where the sign is set, and else one.
            slope = np.float32(operator.parameters[0]).view(np.int32).item()
            code.apply("vsra", other, value, 31)
            code.apply("vand", other, other, slope ^ _ONE)
            code.apply("vxor", other, other, _ONE)
            code.apply("vfmul", value, value, other)
        else:
            code.apply(_FLOAT_NAMES[operator.function], value, value, other)
        finish.clamp_floats(code, operator.clamp, [value], self._spare)

    def rough_cycles(self) -> float:
        *outer, inner = self._map.loops
        operations = 4 + 2 * (self._map.clamp != _UNCLAMPED)
        strips = _strip_cycles(self.schedule, inner.turns, operations, 4 * sum(inner.steps))
        return math.prod(it.turns for it in outer) * strips

    def grains(self) -> Grains:
        inner = math.prod(it.turns for it in self._map.loops[1:])
        step = 1 if inner > 1 else self.schedule.length
        return Grain(step, max(_LEAST_SLICE // inner, 2)), None, None


class LayerNormPlan(Plan[LayerNorm, Vectored]):
    """A vector of partial sums is stored, and the core adds them up."""

    def __init__(self, operator: LayerNorm, schedule: Vectored) -> None:
        super().__init__(operator, schedule)
        (self._groups,) = allocate(schedule, 4)

    def kernel(self) -> Kernel:
        value, total, gain, offset = self._groups
        first, second, third = (Code(self.schedule, DType.FLOAT32) for _ in range(3))
        for code in (first, second, third):
            code.load(value, "in + at")
        first.apply("vfadd", total, total, value)
        second.apply("vfsub", value, value, "mean")
        second.accumulate(total, value, value)
        third.load(gain, "gain + at")
        third.apply("vfsub", value, value, "mean")
        third.load(offset, "offset + at")
        third.apply("vfmul", value, value, "scale")
        third.accumulate(offset, value, gain)
        third.store(offset, "out + at")
        finishing = _strips(self.schedule, self.operator.length, third)
        sums = self._summed("total", first), self._summed("squares", second)
        return each_run(self.operator, *sums, finishing, [MACRO])

    def _summed(self, name: str, strip: Code) -> str:
        """The lanes leave a vector's tail as it was, so a short last strip loses nothing."""
        total, code = self._groups[1], Code(self.schedule, DType.FLOAT32)
        length = min(self.schedule.length, self.operator.length)
        code.add(f"float parts[{length}] __attribute__((aligned(8)));")
        code.set_length(length)
        code.move(total, 0)
        code.add(_strips(self.schedule, self.operator.length, strip))
        code.set_length(length)
        code.store(total, "parts")
        terms = [f"parts[{index}]" for index in range(length)]
        while len(terms) > 1:
            terms = [*terms[2:], f"({terms[0]} + {terms[1]})"]
        return lines(f"float {name};", braces("", str(code), f"{name} = {terms[0]};"))

    def rough_cycles(self) -> float:
        length = self.operator.length
        strips = _strip_cycles(self.schedule, length, 12, 8) + 40 * length / self.schedule.length
        return self.operator.pixels * (150 + 5 * min(self.schedule.length, length) + strips)

    def grains(self) -> Grains:
        return Grain(1, max(_LEAST_SLICE // self.operator.length, 2)), None, None
