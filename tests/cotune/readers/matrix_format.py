"""A model format from outside the package: rows of numbers, which are one dense layer's weights."""

import numpy as np

from cotune.graph import FLOAT, Builder, Graph, Port, Value, filters_of


def read(path, settings):
    weights = Value.constant(np.loadtxt(path, ndmin=2)[:, None, None])
    source = Value((1, weights.shape[3]))
    builder = Builder(Graph([Port("x", source, FLOAT)]))
    builder.graph.outputs.append(Port("y", builder.dense(source, filters_of(weights)), FLOAT))
    return builder.graph
