"""Which inputs of a graph get row_sparse gradients."""

from collections.abc import Mapping

from remx.core.types import CSR, DENSE, ROW_SPARSE
from remx.graph.inference import infer_stypes
from remx.graph.ir import Graph, Node, Value


def gradient_stypes(graph: Graph, known: Mapping[Value, str | None]) -> dict[Value, str]:
    """The storage type to allocate for each input's gradient, given the inputs' own."""
    stypes = infer_stypes(graph, known)

    def gives_rows(node: Node, value: Value) -> bool:
        op, given = node.op, [stypes[each] for each in node.inputs if each in stypes]
        places = {position for position, each in enumerate(node.inputs) if each is value}
        return places <= set(op.row_gradients(*given)) if hasattr(op, "row_gradients") else False

    def stype_for(value: Value) -> str:
        readers = graph.consumers[value]
        if not readers or value in graph.output_set or stypes[value] == CSR:
            return DENSE
        return ROW_SPARSE if all(gives_rows(node, value) for node in readers) else DENSE

    return {value: stype_for(value) for value in graph.inputs}
