"""The float32 element-wise operators that the core's extensions have kernels for."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotune_sw.kernel import Unsupported
from cotune_sw.kernels.loops import locate
from cotune_sw.kernels.plan import Plan, Sch
from cotune_sw.operators import Add, Clamp, Elementwise, Operand
from cotune_sw.operators.formulas.real import Real
from cotune_sw.shapes import Loop

_FUNCTIONS = ("add", "subtract", "multiply", "clip", "abs", "leaky_relu", "sign")
# A sign is a clamp to ±1, behind two products with this, which take the least number beyond 1.
SIGN_FACTOR = 2.0**127


@dataclass(frozen=True)
class FloatMap:
    """A function of one or two operands, and then a clamp."""

    function: str
    parameters: tuple[float, ...]
    clamp: Clamp
    loops: Sequence[Loop]  # outermost first, with steps for the output and then each operand
    addresses: Sequence[str]  # of the operands, in C
    constants: bytes
    inputs: int

    @staticmethod
    def of(operator: Add | Elementwise) -> "FloatMap | None":
        if not operator.dtype.is_floating:
            return None
        if isinstance(operator, Add):
            operand = Operand(operator.dtype, operator.input_shape)
            operator = Elementwise(Real("add", clamp=operator.clamp), (operand, operand))
        formula = operator.formula
        if not isinstance(formula, Real) or formula.type not in _FUNCTIONS:
            return None
        clamp = formula.clamp
        if formula.type == "sign":
            clamp = Clamp(*(min(max(it, clamp.low), clamp.high) for it in (-1.0, 1.0)))
        about = (formula.type, formula.parameters, clamp, operator.loops())
        return FloatMap(*about, *locate(operator.operands), len(operator.inputs))


class FloatMapPlan(Plan[Add | Elementwise, Sch]):
    def __init__(self, operator: Add | Elementwise, schedule: Sch) -> None:
        super().__init__(operator, schedule)
        if not (found := FloatMap.of(operator)):
            raise Unsupported(f"a {operator.dtype} {operator.type} layer has no such kernel")
        self._map = found
