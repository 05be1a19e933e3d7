"""The storage types of gradients. `ops/sparse/gradients.py` gives the operators their rules."""

from collections.abc import Callable, Mapping, Sequence
from functools import singledispatch
from typing import Any

from remx.core.sizes.memo import Memo
from remx.core.types import DENSE, TensorType
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op

# `rule(op, head, *inputs)` gives each input's gradient's storage type, or None if it gets none.
# Without a rule, all are dense.
gradient_rules: dict[type[Op], Callable[..., Sequence[str | None]]] = {}


@singledispatch
def sparse_gradient(op: Op, inputs: Sequence[TensorType]) -> Callable[..., Any] | None:
    """What stands in for `op.gradient` under a row_sparse head; None has the head made dense."""
    return None


@singledispatch
def gradient_stypes(op: Op, heads: Sequence[str], inputs: Sequence[str]) -> Sequence[str | None]:
    """The rule's answer. Operators that hold a program answer for themselves, from all heads."""
    rule = gradient_rules.get(type(op))
    return [DENSE] * len(inputs) if rule is None else rule(op, heads[0], *inputs)


def input_gradient_stypes(
    node: Node, gradients: Mapping[Value, str], stypes: Mapping[Value, str]
) -> Sequence[str | None]:
    heads = [gradients.get(value, DENSE) for value in node.outputs]
    return gradient_stypes(node.op, heads, [stypes[value] for value in node.inputs])


def is_all_dense(graph: Graph, stypes: Mapping[Value, str]) -> bool:
    """Whether every value and every gradient is. It asks each distinct operator just once."""
    if not set(stypes.values()) <= {DENSE}:
        return False
    nodes = {id(node.op): node for node in graph.nodes}.values()
    return all({*input_gradient_stypes(node, {}, stypes)} <= {DENSE, None} for node in nodes)


def infer_gradient_stypes(
    graph: Graph, stypes: Mapping[Value, str], heads: Sequence[str] = ()
) -> dict[Value, str]:
    """For each value that a gradient reaches. Without `heads`, an output's is stored as it is."""
    found = {value: stypes[value] for value in graph.outputs} | dict(zip(graph.outputs, heads))
    memo: Memo[Sequence[str | None]] = Memo()
    for node in reversed(graph.nodes):
        if node.op.loss_head or not found.keys().isdisjoint(node.outputs):
            key = id(node.op), *map(found.get, node.outputs), *map(stypes.get, node.inputs)
            terms = memo.find(key, input_gradient_stypes, node, found, stypes)
            for value, term in zip(node.inputs, terms):
                if term is not None:
                    found[value] = term if found.get(value, term) == term else DENSE
    return found
