"""Converts each supported TensorFlow Lite operator. What cannot be converted raises ValueError."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import tflite

from cotune.readers import limits, quantization
from cotune.readers.limits import shape_text
from cotune.readers.quantization import CLAMPS, clamp_for, image_shape
from cotune.readers.tflite_file import FileOperator, FileTensor, enum_name
from cotune_sw.fixed_point import make_rescale
from cotune_sw.layers import Tensor
from cotune_sw.operators import (
    UNIT,
    Clamp,
    Convolution,
    DType,
    Lookup,
    Operator,
    Pair,
    Pool,
    Reshape,
    Shape,
    Softmax,
    Window,
)

_LARGEST_FACTOR = 2.0**22  # of a rescale: beyond it even one int8 value overflows 32 bits


@dataclass(frozen=True)
class Site:
    """An operator of the file with its checked tensors, which are all of one type."""

    operator: FileOperator
    inputs: tuple[Tensor, ...]
    output: Tensor

    def option(self, name: str) -> Any:
        if name not in self.operator.options:
            raise ValueError("its options are missing or of another operator")
        return self.operator.options[name]

    @property
    def bounds(self) -> Clamp:
        """Of the fused activation."""
        code = self.operator.options.get("FusedActivationFunction", 0)
        name = enum_name(tflite.ActivationFunctionType, code)
        if name.lower() not in CLAMPS:
            raise ValueError(f"the fused activation {name} is not supported")
        return CLAMPS[name.lower()]

    @property
    def image(self) -> Shape:
        """The first input, for operators that slide a window."""
        shape = self.stated_shape
        if len(shape) != 4:
            raise ValueError(f"its input is {shape_text(shape)}, which is not four axes")
        if shape[0] != 1:
            raise ValueError(f"a batch of {shape[0]} is not supported; export with a batch of 1")
        return Shape(*shape[1:])

    @property
    def stated_shape(self) -> tuple[int, ...]:
        """Of the first input, batch axis included."""
        source = self.operator.inputs[0]
        return source.shape if source else ()

    def operand(self, index: int) -> FileTensor | None:
        return self.operator.inputs[index] if index < len(self.operator.inputs) else None

    def expect_output(self, shape: tuple[int, ...]) -> None:
        stated = self.operator.outputs[0].shape
        if stated != shape:
            raise ValueError(
                f"its output is given as {shape_text(stated)} but works out as {shape_text(shape)}"
            )


def _window(site: Site, kernel: Pair, dilation: Pair) -> Window:
    window = Window(kernel, Pair(site.option("StrideH"), site.option("StrideW")), dilation)
    if min(*kernel, *window.stride, *dilation) < 1:
        raise ValueError("its kernel, stride and dilation must be at least 1")
    padding = enum_name(tflite.Padding, site.option("Padding"))
    if padding == "SAME":
        window = window.padded_same(site.image)
    elif padding != "VALID":
        raise ValueError(f"the padding {padding} is not supported")
    limits.check_window(window, site.image)
    return window


def _constant(tensor: FileTensor | None, role: str, type: str, site: Site) -> np.ndarray:
    if tensor is None or not tensor.data.size:
        raise ValueError(f"its {role} must be constant")
    if tensor.oddity:
        raise ValueError(f"its {role} tensor {tensor.oddity}, which is not supported")
    if tensor.type != type:
        raise ValueError(
            f"{tensor.type} {role} with {site.output.dtype} activations are not supported"
        )
    size_bytes = math.prod(tensor.shape) * np.dtype(type).itemsize
    if min(tensor.shape, default=1) < 1 or tensor.data.size != size_bytes:
        raise ValueError(
            f"its {role} have {tensor.data.size:,} bytes, which is not "
            f"{shape_text(tensor.shape)} {type} values"
        )
    values = tensor.data.view(type).reshape(tensor.shape)
    if type == "float32" and not np.isfinite(values).all():
        raise ValueError(f"its {role} hold NaN or infinity")
    return values


def _weights(site: Site, axes: int) -> np.ndarray:
    weights = _constant(site.operand(1), "weights", site.output.dtype.value, site)
    if weights.ndim != axes:
        raise ValueError(f"its weights are {shape_text(weights.shape)}, which is not {axes} axes")
    return weights


def _bias(site: Site, filters: int) -> np.ndarray:
    type = "int32" if site.output.dtype is DType.INT8 else "float32"
    if site.operand(2) is None:
        return np.zeros(filters, type)
    bias = _constant(site.operand(2), "biases", type, site)
    if bias.size != filters:
        raise ValueError(f"it has {bias.size} biases for {filters} filters")
    return bias.flatten()


def _weight_scales(tensor: FileTensor | None, filters: int, filter_axis: int) -> np.ndarray:
    if tensor is None or len(tensor.scales) not in (1, filters):
        raise ValueError(f"its weights need one scale, or one for each of {filters} filters")
    if len(tensor.scales) > 1 and tensor.scale_axis != filter_axis:
        raise ValueError(f"weights quantised along axis {tensor.scale_axis} are not supported")
    if tensor.zero_points.any():
        raise ValueError("weights with a zero point other than 0 are not supported")
    if not (np.isfinite(tensor.scales).all() and (tensor.scales >= 0).all()):
        raise ValueError("a scale of its weights is negative or not finite")
    return tensor.scales.astype(np.float64)


def _check_factor(factor: float) -> None:
    if factor > _LARGEST_FACTOR:
        raise ValueError("its scales multiply its input by more than 2**22")


def _filtering(
    site: Site,
    type: Literal["conv", "depthwise", "dense"],
    image: Shape,
    window: Window,
    weights: np.ndarray,
) -> Convolution:
    filters, source, output = len(weights), site.inputs[0], site.output
    groups, spare_channels = divmod(image.channels, weights.shape[3])
    if spare_channels or filters % groups:
        raise ValueError(
            f"{filters} filters of {weights.shape[3]} channels do not suit "
            f"an input of {image.channels} channels"
        )
    common = type, output.dtype, image, window, groups, weights.copy(), _bias(site, filters)
    clamp = clamp_for(site.bounds, output)
    if output.dtype is DType.FLOAT32:
        return Convolution(*common, clamp)
    products = source.scale * _weight_scales(site.operand(1), filters, 3 * (type == "depthwise"))
    _check_factor(products.max() / output.scale)
    if type == "dense" and len(products) == 1:
        products = products.astype(np.float32).astype(np.float64)  # as TensorFlow Lite Micro does
    rescale = make_rescale(np.broadcast_to(products / output.scale, filters))
    return Convolution(*common, clamp, rescale, source.zero_point, output.zero_point)


def _convolution(type: Literal["conv", "depthwise"], site: Site) -> Operator:
    weights = _weights(site, 4)
    if type == "depthwise":
        if len(weights) != 1:
            raise ValueError(f"its weights are {shape_text(weights.shape)}; the first must be 1")
        weights = weights.transpose(3, 1, 2, 0)
    dilation = Pair(site.option("DilationHFactor"), site.option("DilationWFactor"))
    window = _window(site, Pair(*weights.shape[1:3]), dilation)
    operator = _filtering(site, type, site.image, window, weights)
    site.expect_output((1, *operator.output_shape))
    return operator


def _dense(site: Site) -> Operator:
    if site.operator.options.get("WeightsFormat"):
        raise ValueError("shuffled weights are not supported")
    weights = _weights(site, 2)
    units, features = weights.shape
    rows, spare = divmod(math.prod(site.stated_shape), features)
    keeps_axes = site.operator.options.get("KeepNumDims")
    if spare or (keeps_axes and site.stated_shape[-1:] != (features,)):
        raise ValueError(f"its input is {shape_text(site.stated_shape)}, not rows of {features}")
    site.expect_output((*site.stated_shape[:-1], units) if keeps_axes else (rows, units))
    return _filtering(site, "dense", Shape(rows, 1, features), Window(), weights[:, None, None])


def _pool(type: Literal["maxpool", "avgpool"], site: Site) -> Operator:
    source, output = site.inputs[0], site.output
    if source.zero_point != output.zero_point or abs(source.scale - output.scale) > 1e-6:
        raise ValueError("a pool whose input and output are quantised differently is not supported")
    window = _window(site, Pair(site.option("FilterHeight"), site.option("FilterWidth")), UNIT)
    operator = Pool(type, output.dtype, site.image, window, clamp_for(site.bounds, output))
    site.expect_output((1, *operator.output_shape))
    return operator


def _add(site: Site) -> Operator:
    first, second = site.inputs
    if image_shape(first.shape) != image_shape(second.shape):
        shapes = f"{shape_text(first.shape)} and {shape_text(second.shape)}"
        raise ValueError(f"adding different shapes ({shapes}) is not supported")
    _same_size(site)
    _check_factor(max(first.scale, second.scale) / site.output.scale)
    return quantization.make_add(first, second, site.output, site.bounds)


def _same_size(site: Site) -> Shape:
    source, output = site.inputs[0].shape, site.output.shape
    if math.prod(source) != math.prod(output):
        raise ValueError(f"it cannot make {shape_text(output)} values from {shape_text(source)}")
    return image_shape(source)


def _reshape(site: Site) -> Operator:
    """The output tensor states the new shape, so the operand or option that repeats it is spare."""
    return Reshape(site.output.dtype, _same_size(site))


def _softmax(site: Site) -> Operator:
    site.expect_output(site.stated_shape)
    output, scale = site.output, site.option("Beta") * site.inputs[0].scale
    if not 2**-26 < scale < math.inf:
        raise ValueError(f"beta times the input's scale is {scale:g}; it must be above 2**-26")
    if output.dtype is DType.INT8 and not (
        output.zero_point == quantization.SOFTMAX_ZERO_POINT
        and math.isclose(output.scale, quantization.SOFTMAX_SCALE, rel_tol=1e-3)
    ):
        raise ValueError("its output must have scale 1/256 and zero point -128")
    return Softmax(output.dtype, _same_size(site), scale)


def _lookup(type: str, make_table: Callable[[Tensor, Tensor], np.ndarray], site: Site) -> Operator:
    if site.output.dtype is not DType.INT8:
        raise ValueError("it is supported in int8 only")
    site.expect_output(site.stated_shape)
    _check_factor(site.inputs[0].scale / site.output.scale)
    return Lookup(type, _same_size(site), make_table(site.inputs[0], site.output))


def _leaky_relu(site: Site) -> Operator:
    slope = site.option("Alpha")
    if not abs(slope) <= 1000:
        raise ValueError(f"a slope of {slope:g} is not supported")
    _check_factor(abs(slope) * site.inputs[0].scale / site.output.scale)
    return _lookup("leaky_relu", partial(quantization.leaky_relu_table, slope), site)


def _clamp(type: str, site: Site) -> Operator:
    if site.output.dtype is DType.INT8:
        return _lookup(type, partial(quantization.clamp_table, CLAMPS[type]), site)
    site.expect_output(site.stated_shape)
    # The maximum of one value is that value.
    return Pool("maxpool", DType.FLOAT32, _same_size(site), Window(), CLAMPS[type])


@dataclass(frozen=True)
class Converter:
    layer_name: str  # before its number
    convert: Callable[[Site], Operator]
    arity: int = 1  # the leading inputs that are computed; the rest are constants


def _table(type: str, make_table: Callable[[Tensor, Tensor], np.ndarray]) -> Converter:
    return Converter(type, partial(_lookup, type, make_table))


CONVERTERS = {
    "CONV_2D": Converter("conv", partial(_convolution, "conv")),
    "DEPTHWISE_CONV_2D": Converter("depthwise", partial(_convolution, "depthwise")),
    "FULLY_CONNECTED": Converter("dense", _dense),
    "ADD": Converter("add", _add, arity=2),
    "MAX_POOL_2D": Converter("maxpool", partial(_pool, "maxpool")),
    "AVERAGE_POOL_2D": Converter("avgpool", partial(_pool, "avgpool")),
    "RESHAPE": Converter("reshape", _reshape),
    "SQUEEZE": Converter("reshape", _reshape),
    "EXPAND_DIMS": Converter("reshape", _reshape),
    "SOFTMAX": Converter("softmax", _softmax),
    "RELU": Converter("relu", partial(_clamp, "relu")),
    "RELU6": Converter("relu", partial(_clamp, "relu6")),
    "RELU_N1_TO_1": Converter("relu", partial(_clamp, "relu_n1_to_1")),
    "LEAKY_RELU": Converter("leaky_relu", _leaky_relu),
    "LOGISTIC": _table("sigmoid", partial(quantization.function_table, quantization.sigmoid)),
    "TANH": _table("tanh", partial(quantization.function_table, quantization.tanh)),
    "HARD_SWISH": _table("hard_swish", quantization.hard_swish_table),
    "QUANTIZE": _table("quantize", quantization.requantize_table),
}
