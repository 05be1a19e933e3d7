"""States what a well-formed typed graph is. Tests run it after every rewrite."""

from remx.graph.ir import Graph
from remx.graph.rules import output_types


class MalformedGraphError(AssertionError):
    """A fault in a rewrite or a gradient, never in a user's program."""


def check_graph(graph: Graph) -> None:
    defined = set(graph.inputs)
    if len(defined) != len(graph.inputs):
        raise MalformedGraphError("an input is listed twice")
    for node in graph.nodes:
        if not defined.issuperset(node.inputs):
            raise MalformedGraphError(f"{node.op} reads a value before it is defined")
        if not defined.isdisjoint(node.outputs):
            raise MalformedGraphError(f"{node.op} defines a value again")
        declared = [value.type for value in node.outputs]
        inferred = output_types(node.op, [value.type for value in node.inputs], node.name)
        if declared != inferred:
            raise MalformedGraphError(f"{node.op} declares {declared} but gives {inferred}")
        defined.update(node.outputs)
    if not defined.issuperset(graph.outputs):
        raise MalformedGraphError("an output is never defined")
