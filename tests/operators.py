"""Seeded random operators, layers and steps: see `cotune.samples.operators`.

conv = convolution((9, 7, 5), filters=6, kernel=3, stride=2, activation="relu")
fused = step(conv, add=True, lookup=True)
assert agrees(fused, inputs(fused), output_of_the_kernel_under_test)
"""

from cotune.samples.operators import *  # noqa: F403
from cotune_sw.operators import DType, Reshape, Shape


def reshape(shape, *, dtype="int8"):
    return Reshape(DType(dtype), Shape(*shape))
