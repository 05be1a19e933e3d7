"""Refines the partial types of a whole graph, forwards and backwards, to a fixed point."""

from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from remx.core.dtypes import DType
from remx.core.errors import MXNetError, located
from remx.core.types import DENSE, Shape
from remx.graph.ir import Graph, Node, Value
from remx.graph.rules import output_stypes, refine_dtypes, refine_shapes


def infer_shapes(graph: Graph, known: Mapping[Value, Shape | None]) -> dict[Value, Shape | None]:
    """Every value's shape, as far as it follows from the known ones."""
    return _fixed_point(graph, known, refine_shapes)


def infer_dtypes(graph: Graph, known: Mapping[Value, DType | None]) -> dict[Value, DType | None]:
    """Every value's dtype, as far as it follows from the known ones."""
    return _fixed_point(graph, known, refine_dtypes)


def infer_stypes(graph: Graph, known: Mapping[Value, str | None]) -> dict[Value, str]:
    """Every value's storage type; inputs are dense unless said otherwise."""
    stypes = {value: known.get(value) or DENSE for value in graph.inputs}
    for node in graph.nodes:
        found = output_stypes(node.op, [stypes[value] for value in _named_inputs(node)])
        stypes.update(zip(node.outputs, found))
    return stypes


def _named_inputs(node: Node) -> tuple[Value, ...]:
    return node.inputs[:-1] if node.op.is_random() else node.inputs


def _fixed_point(
    graph: Graph, known: Mapping[Value, Any], refine: Callable[..., Any]
) -> dict[Value, Any]:
    facts = {value: known.get(value) for value in graph.consumers}
    waiting, queued = deque(graph.nodes), set(map(id, graph.nodes))
    while waiting:
        node = waiting.popleft()
        queued.remove(id(node))
        inputs = _named_inputs(node)
        try:
            refined = refine(node.op, [facts[v] for v in inputs], [facts[v] for v in node.outputs])
        except MXNetError as error:
            given = ", ".join(f"{n} {facts[v]}" for n, v in zip(node.op.input_names(), inputs))
            raise located(error, f"{node.op} at node {node.name!r} with {given}") from None
        for value, fact in zip(inputs + node.outputs, refined[0] + refined[1]):
            if _says_more(fact, facts[value]):
                facts[value] = fact
                for neighbour in (graph.producers.get(value), *graph.consumers[value]):
                    if neighbour is not None and id(neighbour) not in queued:
                        queued.add(id(neighbour))
                        waiting.append(neighbour)
    return facts


def _says_more(new: Any, old: Any) -> bool:
    # Counting what is known, rather than comparing, ends even if a node reads one value twice.
    if new is None or old is None:
        return new is not None
    return isinstance(new, tuple) and sum(d >= 0 for d in new) > sum(d >= 0 for d in old)
