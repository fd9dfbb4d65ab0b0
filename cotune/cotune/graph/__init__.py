"""The graph that every model format is read into, and its way from there to layers.

A reader describes the model through a `Builder`, in the model's own layout. `finish` then cleans
the graph up, quantises it on request and lowers it to a `Network`.
"""

from cotune.graph.builder import Builder
from cotune.graph.finishing import finish
from cotune.graph.nodes import FLOAT, Encoding, Filters, Graph, Port, Value

__all__ = ["FLOAT", "Builder", "Encoding", "Filters", "Graph", "Port", "Value", "finish"]
