"""Seeded random operators, layers and steps: see `cotune.samples.operators`.

conv = convolution((9, 7, 5), filters=6, kernel=3, stride=2, activation="relu")
fused = step(conv, add=True, lookup=True)
assert not disagreement(fused, inputs(fused), output_of_the_kernel_under_test)
"""

import numpy as np

from cotune.samples.operators import *  # noqa: F403
from cotune_sw.operators import DType, LayerNorm, MatrixProduct, Operand, Reshape, Shape


def reshape(shape, *, dtype="int8"):
    return Reshape(DType(dtype), Shape(*shape))


def operand(shape, constant=False):
    values = np.random.default_rng(5).standard_normal(shape, np.float32) if constant else None
    return Operand(DType.FLOAT32, shape, values)


def matrix_product(left, right, constant=None):
    return MatrixProduct(operand(left, constant == "left"), operand(right, constant == "right"))


def layer_norm(pixels, length):
    return LayerNorm(pixels, *operand((2, length), constant=True).values, 1e-5)
