"""The float32 element-wise operators that the core's extensions have kernels for."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotune_sw.operators import Add, Clamp, DType, Operator
from cotune_sw.standalone.elementwise import Elementwise, Operand, locate
from cotune_sw.standalone.loops import Loop
from cotune_sw.standalone.real import Real

_FUNCTIONS = ("add", "subtract", "multiply", "clip", "abs", "leaky_relu")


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
    def of(operator: Operator) -> "FloatMap | None":
        if isinstance(operator, Add) and operator.dtype is DType.FLOAT32:
            operand = Operand(operator.dtype, operator.input_shape)
            operator = Elementwise(Real("add", clamp=operator.clamp), (operand, operand))
        if not isinstance(operator, Elementwise):
            return None
        formula = operator.formula
        if not isinstance(formula, Real) or formula.type not in _FUNCTIONS:
            return None
        about = (formula.type, formula.parameters, formula.clamp, operator.loops())
        return FloatMap(*about, *locate(operator.operands), len(operator.inputs))
