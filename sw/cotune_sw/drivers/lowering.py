"""Every step that an accelerator can run, restated as one convolution and an epilogue."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from cotune_hw.floating.dot import ABSENT
from cotune_hw.slot.constants import SHIFTS
from cotune_sw.drivers.add_tables import Tables, epilogue_tables
from cotune_sw.fixed_point import apply_rescale, make_rescale, wrap_int32
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step
from cotune_sw.operators import (
    FULL_RANGE,
    NO_PADDING,
    Add,
    Clamp,
    Convolution,
    DType,
    Lookup,
    Operator,
    Pool,
    Rescale,
    Shape,
    Window,
)

# A mean's taps weigh this much, so that the first of the two roundings cannot create a tie.
_MEAN_WEIGHT = 64
_LARGEST_MEAN_TAPS = 1 << 14


@dataclass(frozen=True)
class Geometry:
    """All that a step's cycles depend on, so that steps of one shape share their estimates."""

    dtype: DType
    input_shape: Shape
    window: Window
    groups: int
    filters: int
    uniform: bool
    residual: bool
    tables: bool


@dataclass(frozen=True, eq=False)
class Lowered:
    """Padding reads as the convolution's `input_zero_point`, or -inf in a float32 maximum."""

    convolution: Convolution
    maximum: bool = False  # taps combine by maximum, not by sum; all weights are 1
    uniform: bool = False  # depthwise, with one weight for every tap and channel
    residual: bool = False  # the step's second input is added
    tables: Tables | None = None  # int8 only
    sum_clamp: Clamp = FULL_RANGE[DType.FLOAT32]  # float32 only: applies after the residual

    @functools.cached_property
    def geometry(self) -> Geometry:
        layer = self.convolution
        return Geometry(
            layer.dtype,
            layer.input_shape,
            layer.window,
            layer.groups,
            len(layer.weights),
            self.uniform,
            self.residual,
            self.tables is not None,
        )

    def weights(self) -> np.ndarray:
        """A copy, in which -0, which the hardware reads as no weight at all, has become +0."""
        return self.convolution.weights + self.convolution.weights.dtype.type(0)

    @property
    def absent_weight(self) -> np.generic:
        """The weight for a multiplier that must add nothing, whatever its input holds."""
        if self.convolution.dtype is DType.FLOAT32:
            return np.uint32(ABSENT).view(np.float32)
        return np.int8(0)

    @functools.cached_property
    def bias(self) -> np.ndarray:
        """The bias for hardware that multiplies inputs as they are, zero point included."""
        convolution = self.convolution
        if self.maximum or convolution.dtype is DType.FLOAT32:
            return convolution.bias
        weight_sums = convolution.weights.sum(axis=(1, 2, 3), dtype=np.int64)
        return wrap_int32(convolution.bias - convolution.input_zero_point * weight_sums)


@functools.lru_cache(maxsize=256)
def lower(step: Step) -> Lowered:
    """Raises `Unsupported` if the epilogue cannot reproduce the step exactly."""
    head = step.head.operator
    # A lone add or lookup is the epilogue of a copy.
    fused = list(step.layers if isinstance(head, Add | Lookup) else step.layers[1:])
    add, own_operand, lookup = None, 0, None
    if fused and isinstance(fused[0].operator, Add):
        add = fused[0].operator
        if fused[0] is not step.head:
            own_operand = fused[0].inputs.index(step.head.output)
        fused.pop(0)
    if fused and isinstance(fused[0].operator, Lookup):
        lookup = fused[0].operator
        fused.pop(0)
    if fused or len(step.inputs) != 1 + bool(add):
        raise Unsupported("the epilogue applies one add of another tensor, then one lookup")
    lowered = Lowered(
        _as_convolution(head),
        maximum=head.type == "maxpool",
        uniform=not isinstance(head, Convolution),
        residual=add is not None,
    )
    if head.dtype is DType.FLOAT32:
        return replace(lowered, sum_clamp=add.clamp) if add else lowered
    if add or lookup:
        return replace(lowered, tables=epilogue_tables(add, own_operand, lookup))
    return lowered


def _as_convolution(operator: Operator) -> Convolution:
    if operator.dtype is DType.FLOAT32:
        return _as_float_convolution(operator)
    match operator:
        case Convolution(rescale=Rescale(shift=shift)):
            if shift.max() >= 1 << SHIFTS["left"].width:
                raise Unsupported("its output scale is too small for the requantiser")
            return operator
        case Pool(type="maxpool"):
            return _uniform(operator.input_shape, operator.window, operator.clamp, pad=-128)
        case Pool():
            return _mean(operator)
        case Add() | Lookup():
            return _uniform(operator.input_shape, Window(), FULL_RANGE[operator.dtype])
    raise Unsupported(f"{operator.type} runs in software only")


def _as_float_convolution(operator: Operator) -> Convolution:
    match operator:
        case Convolution():
            return operator
        case Pool():
            layer = _uniform(operator.input_shape, operator.window, operator.clamp)
            divisor = 1 if operator.type == "maxpool" else _mean_taps(operator)
        case Add():
            layer = _uniform(operator.input_shape, Window(), FULL_RANGE[operator.dtype])
            divisor = 1
        case _:
            raise Unsupported(f"{operator.type} runs in software only")
    weights, bias = (layer.weights / divisor).astype(np.float32), layer.bias.astype(np.float32)
    return replace(layer, dtype=DType.FLOAT32, weights=weights, bias=bias, rescale=None)


def _mean_taps(pool: Pool) -> int:
    if pool.window.padding != NO_PADDING:
        raise Unsupported("a padded average divides by another count at each border")
    return math.prod(pool.window.kernel)


def _mean(pool: Pool) -> Convolution:
    taps = _mean_taps(pool)
    if taps > _LARGEST_MEAN_TAPS:
        raise Unsupported(f"it averages {taps} values; the limit is {_LARGEST_MEAN_TAPS}")
    factor = 1 / (_MEAN_WEIGHT * taps)
    sums = np.arange(-128 * taps, 127 * taps + 1)
    exact = np.sign(sums) * ((np.abs(sums) + taps // 2) // taps)
    if not np.array_equal(apply_rescale(sums * _MEAN_WEIGHT, make_rescale(factor)), exact):
        raise Unsupported(f"the requantiser cannot divide exactly by {taps}")
    return _uniform(pool.input_shape, pool.window, pool.clamp, weight=_MEAN_WEIGHT, factor=factor)


def _uniform(
    shape: Shape, window: Window, clamp: Clamp, *, weight: int = 1, factor: float = 1, pad: int = 0
) -> Convolution:
    channels = shape.channels
    return Convolution(
        "depthwise",
        DType.INT8,
        shape,
        window,
        groups=channels,
        weights=np.full((channels, *window.kernel, 1), weight, np.int8),
        bias=np.zeros(channels, np.int32),
        clamp=clamp,
        rescale=make_rescale(np.full(channels, factor)),
        input_zero_point=pad,
    )
