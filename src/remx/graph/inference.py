"""Refines the partial types of a whole graph, forwards and backwards, to a fixed point."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from remx.core.dtypes import DType
from remx.core.errors import MXNetError, located
from remx.core.sizes.memo import Memo
from remx.core.types import DENSE, Shape
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op
from remx.graph.rules import output_stypes, refine_dtypes, refine_shapes


def infer_shapes(graph: Graph, known: Mapping[Value, Shape | None]) -> dict[Value, Shape | None]:
    """Every value's shape, as far as it follows from the known ones."""
    return _fixed_point(graph, known, refine_shapes, graph.nodes)


def infer_dtypes(graph: Graph, known: Mapping[Value, DType | None]) -> dict[Value, DType | None]:
    """Every value's dtype, as far as it follows from the known ones."""
    return _fixed_point(graph, known, refine_dtypes, graph.nodes)


def with_more_dtypes(
    graph: Graph, inferred: Mapping[Value, DType | None], more: Mapping[Value, DType]
) -> dict[Value, DType | None]:
    """What `infer_dtypes` has given, once the dtypes of more inputs are known."""
    readers = {id(node): node for value in more for node in graph.consumers[value]}
    return _fixed_point(graph, {**inferred, **more}, refine_dtypes, list(readers.values()))


def infer_stypes(graph: Graph, known: Mapping[Value, str | None]) -> dict[Value, str]:
    """Every value's storage type; inputs are dense unless said otherwise."""
    stypes = {value: known.get(value) or DENSE for value in graph.inputs}
    operators = {id(node.op): node.op for node in graph.nodes}.values()
    if set(stypes.values()) <= {DENSE} and all(map(_stays_dense, operators)):
        return dict.fromkeys(graph.values, DENSE)
    for node in graph.nodes:
        found = output_stypes(node.op, [stypes[value] for value in _named_inputs(node)])
        stypes.update(zip(node.outputs, found))
    return stypes


def _stays_dense(op: Op) -> bool:
    return set(output_stypes(op, [DENSE] * len(op.input_names()))) <= {DENSE}


def _named_inputs(node: Node) -> tuple[Value, ...]:
    return node.inputs[:-1] if node.op.is_random() else node.inputs


def _fixed_point(
    graph: Graph, known: Mapping[Value, Any], refine: Callable[..., Any], first: Sequence[Node]
) -> dict[Value, Any]:
    facts: dict[Value, Any] = dict(zip(graph.consumers, map(known.get, graph.consumers)))
    fact_of, producers, consumers = facts.__getitem__, graph.producers, graph.consumers

    def news_from(node: Node) -> list[tuple[int, Any]]:
        """What the rules add, each with its position among the node's inputs and outputs."""
        inputs, values = _named_inputs(node), node.inputs + node.outputs
        own = {value: facts[value] for value in values}
        # Until nothing changes, so that a node need not wait in the queue for its own news.
        is_settled = False
        while not is_settled:
            try:
                refined = refine(node.op, [own[v] for v in inputs], [own[v] for v in node.outputs])
            except MXNetError as error:
                given = ", ".join(f"{n} {own[v]}" for n, v in zip(node.op.input_names(), inputs))
                raise located(error, f"{node.op} at node {node.name!r} with {given}") from None
            is_settled = True
            for value, fact in zip(inputs + node.outputs, refined[0] + refined[1]):
                if _says_more(fact, own[value]):
                    own[value], is_settled = fact, False
        return [(i, own[value]) for i, value in enumerate(values) if own[value] is not facts[value]]

    memo: Memo[list[tuple[int, Any]]] = Memo()
    waiting, queued = deque(first), set(map(id, first))
    while waiting:
        node = waiting.popleft()
        op, values = node.op, node.inputs + node.outputs
        # Users' own rules may keep what they are told, and a value that is read twice learns from both.
        is_special = op.dynamic or len(set(node.inputs)) < len(node.inputs)
        key = id(node) if is_special else op.key, *map(fact_of, values)
        for position, fact in memo.find(key, news_from, node):
            facts[value := values[position]] = fact
            for neighbour in (producers.get(value, node), *consumers[value]):
                if id(neighbour) not in queued:
                    queued.add(id(neighbour))
                    waiting.append(neighbour)
        queued.remove(id(node))
    return facts


def _says_more(new: Any, old: Any) -> bool:
    # Counting what is known, rather than comparing, ends even if a node reads one value twice.
    if new is None or old is None:
        return new is not None
    return isinstance(new, tuple) and _count_known(new) > _count_known(old)


def _count_known(shape: Shape) -> int:
    return sum([dim >= 0 for dim in shape])
