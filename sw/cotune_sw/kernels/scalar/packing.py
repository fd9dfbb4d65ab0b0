"""A convolution's constants, rearranged ahead of time into one record for each block of filters."""

import math

import numpy as np

from cotune_sw.c_text import braces
from cotune_sw.operators import Convolution

_C_TYPES = {"int8": "int8_t", "int16": "int16_t", "int32": "int32_t", "float32": "float"}


def block_members(filters: int, groups: int, size: int) -> np.ndarray:
    """The filters of each block. A group's last block overlaps its neighbour if it must."""
    in_group = filters // groups
    starts = np.minimum(np.arange(math.ceil(in_group / size)) * size, in_group - size)
    starts = np.add.outer(np.arange(groups) * in_group, starts)
    return np.add.outer(starts.ravel(), np.arange(size))


def folded_bias(operator: Convolution) -> np.ndarray:
    """With the input's zero point taken in, so that kernels multiply inputs as they are."""
    if operator.dtype.is_floating:
        return operator.bias
    totals = operator.weights.sum(axis=(1, 2, 3), dtype=np.int64)
    return operator.bias - operator.input_zero_point * totals


def records(fields: dict[str, np.ndarray]) -> np.ndarray:
    """Laid out as C lays out a struct. Each field's first axis is the block."""
    flat = {name: values.reshape(len(values), -1) for name, values in fields.items()}
    layout = [(name, values.dtype, values.shape[1:]) for name, values in flat.items()]
    result = np.zeros(len(flat["weights"]), np.dtype(layout, align=True))
    for name, values in flat.items():
        result[name] = values
    return result


def record_type(record: np.dtype) -> str:
    """The C definition of `LOCAL(filters)`."""
    members = (
        f"{_C_TYPES[record[name].base.name]} {name}[{record[name].shape[0]}];"
        for name in record.names or ()
    )
    return braces("typedef struct", *members, tail="LOCAL(filters);")
