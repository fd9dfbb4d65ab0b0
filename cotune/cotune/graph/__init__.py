"""The graph that every model format is read into, and its way from there to layers.

A reader describes the model through a `Builder`, in the model's own layout, and returns the graph.
`finish` then cleans it up, quantises it on request and lowers it to a `Network`.
"""

# ruff: noqa: F401
from cotune.graph.builder import Builder, filters_of
from cotune.graph.finishing import finish
from cotune.graph.nodes import FLOAT, Encoding, Filters, Graph, Port, Value
