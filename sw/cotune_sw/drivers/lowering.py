"""Every step that an accelerator can run, restated as one convolution and an epilogue."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from cotune_hw.slot.constants import SHIFTS
from cotune_hw.slot.floating.dot import ABSENT
from cotune_sw.drivers.add_tables import Tables, epilogue_tables
from cotune_sw.drivers.boxes import DENSE, PixelGaps
from cotune_sw.drivers.stages import Stages, fuse
from cotune_sw.fixed_point import apply_rescale, make_rescale, wrap_int32
from cotune_sw.kernel import Unsupported
from cotune_sw.layers import Step
from cotune_sw.operators import (
    NO_PADDING,
    Clamp,
    Convolution,
    DType,
    Operator,
    Pool,
    Shape,
    Window,
)

# A mean's taps weigh this much, so that the first of the two roundings cannot create a tie.
_MEAN_WEIGHT = 64
_LARGEST_MEAN_TAPS = 1 << 14


@dataclass(frozen=True)
class Sizes:
    """The sizes of a lowered step, which are all that the cycle models read."""

    dtype: DType
    input_shape: Shape
    window: Window
    groups: int
    filters: int
    uniform: bool
    residual: bool
    tables: bool
    gaps: PixelGaps


@dataclass(frozen=True, eq=False)
class Lowered:
    """Padding reads as the convolution's `input_zero_point`, or -inf in a float32 maximum."""

    convolution: Convolution
    maximum: bool = False  # taps combine by maximum, not by sum; all weights are 1
    uniform: bool = False  # depthwise, with one weight for every tap and channel
    residual: bool = False  # the step's second input is added
    tables: Tables | None = None  # int8 only
    sum_clamp: Clamp = DType.FLOAT32.range  # float32 only: applies after the residual
    gaps: PixelGaps = DENSE

    @functools.cached_property
    def sizes(self) -> Sizes:
        layer = self.convolution
        return Sizes(
            layer.dtype,
            layer.input_shape,
            layer.window,
            layer.groups,
            len(layer.weights),
            self.uniform,
            self.residual,
            self.tables is not None,
            self.gaps,
        )

    @property
    def has_free_filters(self) -> bool:
        """Whether a slice may have fewer filters, and the same input."""
        return self.convolution.groups == 1 and not self.uniform

    def weights(self) -> np.ndarray:
        """A copy, in which -0, which the hardware reads as no weight at all, has become +0."""
        return self.convolution.weights + self.convolution.weights.dtype.type(0)

    @property
    def absent_weight(self) -> np.generic:
        """The weight for a multiplier that must add nothing, whatever its input holds."""
        if self.convolution.dtype.is_floating:
            return np.uint32(ABSENT).view(np.float32)
        return np.int8(0)

    @functools.cached_property
    def bias(self) -> np.ndarray:
        """The bias for hardware that multiplies inputs as they are, zero point included."""
        convolution = self.convolution
        if self.maximum or convolution.dtype.is_floating:
            return convolution.bias
        weight_sums = convolution.weights.sum(axis=(1, 2, 3), dtype=np.int64)
        return wrap_int32(convolution.bias - convolution.input_zero_point * weight_sums)


@functools.lru_cache(maxsize=4096)
def lower(step: Step) -> Lowered:
    """Raises `Unsupported` if the epilogue cannot reproduce the step exactly."""
    head, stages = step.head.operator, Stages()
    fused = list(zip(step.layers, step.own_operands, strict=True))[0 if head.is_stage else 1 :]
    for layer, own_operand in fused:
        stages = fuse(layer.operator, stages, own_operand)
    add = stages.add
    if len(step.inputs) != 1 + bool(add):
        raise Unsupported("the epilogue adds only one other tensor")
    if head.is_stage:  # it is the epilogue of a copy
        lowered = _uniform(head.dtype, head.input_shape, Window(), head.dtype.range)
    else:
        lowered = restate(head)
    lowered = replace(lowered, residual=add is not None, gaps=_gaps(step, lowered.convolution))
    if head.dtype.is_floating:
        return replace(lowered, sum_clamp=add.clamp) if add else lowered
    if fused:
        tables = epilogue_tables(stages.before, add, stages.own_operand, stages.after)
        return replace(lowered, tables=tables)
    return lowered


def _gaps(step: Step, convolution: Convolution) -> PixelGaps:
    source, *residuals = step.inputs
    filters = convolution.output_shape.channels
    gap = step.output.pixel_gap(filters)
    if any(it.pixel_gap(filters) != gap for it in residuals):
        raise Unsupported("the epilogue reads a residual with the output's pitch")
    return PixelGaps(source.pixel_gap(convolution.input_shape.channels), gap)


@functools.singledispatch
def restate(operator: Operator) -> Lowered:
    """A step's head as a convolution. An operator joins in by registering here."""
    raise Unsupported(f"{operator.type} runs in software only")


@restate.register
def _(operator: Convolution) -> Lowered:
    if operator.rescale and operator.rescale.shift.max() >= 1 << SHIFTS["left"].width:
        raise Unsupported("its output scale is too small for the requantiser")
    return Lowered(operator)


@restate.register
def _(pool: Pool) -> Lowered:
    about = (pool.dtype, pool.input_shape, pool.window, pool.clamp)
    if pool.type == "maxpool":
        return replace(_uniform(*about, pad=-128), maximum=True)
    if pool.window.padding != NO_PADDING:
        raise Unsupported("a padded average divides by another count at each border")
    if pool.halves_up:
        raise Unsupported("the epilogue rounds halves away from zero")
    taps = math.prod(pool.window.kernel)
    if pool.dtype.is_floating:
        return _uniform(*about, weight=1 / taps)
    if taps > _LARGEST_MEAN_TAPS:
        raise Unsupported(f"it averages {taps} values; the limit is {_LARGEST_MEAN_TAPS}")
    factor = 1 / (_MEAN_WEIGHT * taps)
    sums = np.arange(-128 * taps, 127 * taps + 1)
    exact = np.sign(sums) * ((np.abs(sums) + taps // 2) // taps)
    if not np.array_equal(apply_rescale(sums * _MEAN_WEIGHT, make_rescale(factor)), exact):
        raise Unsupported(f"the requantiser cannot divide exactly by {taps}")
    return _uniform(*about, weight=_MEAN_WEIGHT, factor=factor)


def _uniform(
    dtype: DType,
    shape: Shape,
    window: Window,
    clamp: Clamp,
    *,
    weight: float = 1,
    factor: float = 1,
    pad: int = 0,
) -> Lowered:
    channels = shape.channels
    weights = np.full((channels, *window.kernel, 1), weight, dtype.numpy)
    bias = np.zeros(channels, dtype.accumulator.numpy)
    layer = Convolution("depthwise", dtype, shape, window, channels, weights, bias, clamp)
    if not dtype.is_floating:
        layer = replace(
            layer, rescale=make_rescale(np.full(channels, factor)), input_zero_point=pad
        )
    return Lowered(layer, uniform=True)
