"""Reverse-mode differentiation, through any emitter: the tape and the compiler share it."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from remx.core.cache import LRU
from remx.core.errors import MXNetError
from remx.core.types import DENSE, ROW_SPARSE, TensorType
from remx.graph.backward_walk import walk_backward
from remx.graph.builder import GraphBuilder, expand_as, replay
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.gradient_storage import sparse_gradient
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op
from remx.graph.shared_weights import SharedWeights

Gradients = list[Operand | None]

_expansions: LRU[tuple[Graph, Graph]] = LRU(256)


def add_gradients(first: Operand, second: Operand) -> Operand:
    """Broadcasting addition would make the sum of two sparse gradients dense."""
    return first + second if first.type.stype == DENSE else first.F.elemwise_add(first, second)


def has_sparse(heads: Sequence[Operand | None]) -> bool:
    return any(head is not None and head.type.stype != DENSE for head in heads)


def usable_heads(
    op: Op, inputs: Sequence[TensorType], heads: Sequence[Operand | None]
) -> Gradients:
    """The heads, made dense unless the operator has a gradient for a row_sparse one."""
    stypes = [None if x is None else x.type.stype for x in heads]
    if stypes == [ROW_SPARSE] and sparse_gradient(op, inputs):
        return list(heads)
    return [
        x if x is None or x.type.stype == DENSE else x.F.cast_storage(x, stype=DENSE) for x in heads
    ]


def _expansion(F: Emitter, op: Op, types: Sequence[TensorType]) -> tuple[Graph, Graph]:
    """A composition's graph, and the part of it that its gradient runs again."""
    # A graph's sizes may be symbols, which must record their guards each time.
    key = None if isinstance(F, GraphBuilder) else (op.meaning, *types)
    if key and (found := _expansions.get(key)):
        return found
    builder = GraphBuilder()
    graph = builder.finish(expand_as(builder, op, list(map(builder.input, types))))
    # With the results at hand, steps that only lead to them drop out of a compiled gradient.
    results = {value for value in graph.outputs if not graph.consumers[value]}
    steps = [node for node in graph.nodes if not results.issuperset(node.outputs)]
    found = graph, Graph(graph.inputs, steps, ())
    return _expansions.put(key, found) if key else found


def input_gradients(
    F: Emitter,
    op: Op,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    heads: Sequence[Operand | None],
    wanted: Sequence[bool],
) -> Gradients:
    """The gradient of each wanted input of one operator; None stands for zero."""
    # An empty head is none: the zeros that it gave would make NaN of an infinite derivative.
    heads = [None if head is None or 0 in head.shape else head for head in heads]
    if heads.count(None) == len(heads) and not op.needs_no_head:
        return [None] * len(inputs)
    rule: Any = op.gradient
    if has_sparse(heads):
        types = [x.type for x in inputs]
        heads = usable_heads(op, types, heads)
        if has_sparse(heads):
            rule = sparse_gradient(op, types)
    if not op.defines("gradient"):
        if not op.defines("expand"):
            raise MXNetError(f"{op} has no gradient")
        graph, steps = _expansion(F, op, [x.type for x in inputs])
        operands = replay(F, steps, inputs)
        operands.update((v, x) for v, x in zip(graph.outputs, outputs) if v in graph.producers)
        return backpropagate(F, graph, operands, heads, wanted)
    if len(outputs) == 1:
        head = F.constant(0, *outputs[0].type[:2]) if heads[0] is None else heads[0]
        found = rule(F, head, outputs[0], *inputs)
    else:
        visible = op.visible_outputs()
        filled = [
            F.constant(0, output.shape, output.dtype) if head is None and i < visible else head
            for i, (head, output) in enumerate(zip(heads, outputs))
        ]
        found = op.gradient(F, filled, list(outputs), *inputs)
    gradients: Gradients = [None] * len(inputs)
    for position, entry in enumerate(as_list(found)[: len(inputs)]):
        if wanted[position]:
            gradient = entry() if callable(entry) else entry
            if gradient is not None:
                like = inputs[position].type
                if gradient.type != like:
                    gradient = gradient.reshape(like.shape).astype(like.dtype)
                gradients[position] = gradient
    return gradients


def backpropagate(
    F: Emitter,
    graph: Graph,
    operands: Mapping[Value, Operand],
    heads: Sequence[Operand | None],
    wanted: Sequence[bool],
    shared: SharedWeights | None = None,
) -> Gradients:
    """The gradients of a graph's wanted inputs, given what its values are and its outputs' gradients."""
    operand = operands.__getitem__

    def in_batches(node: Node, arrived: Gradients, needs: list[bool]) -> Iterable[Any]:
        assert shared is not None
        if node.outputs[0] not in shared.batches or not needs[1]:
            return pullback(node, arrived, needs)
        found = list(pullback(node, arrived, [needs[0], False]))
        data, weight, result = map(operand, node.inputs + node.outputs)
        for rows, results, head in shared.joined(node, data, result, arrived[0]):
            terms = input_gradients(F, node.op, [rows, weight], [results], [head], [False, True])
            found.append((1, terms[1]))
        return found

    def pullback(node: Node, arrived: Gradients, needs: list[bool]) -> Iterable[Any]:
        if not is_reached(node, arrived):
            return ()
        if node.name and isinstance(F, GraphBuilder):  # the parts of an expansion have none
            F.node_name = f"{node.name}_backward"
        op, inputs, outputs = node.op, [*map(operand, node.inputs)], [*map(operand, node.outputs)]
        key = input_gradients, op.meaning, *needs, *[head is None for head in arrived]
        read = inputs + outputs + [head for head in arrived if head is not None]
        return enumerate(
            F.repeating(key, read, input_gradients, F, op, inputs, outputs, arrived, needs)
        )

    nodes = [(node, node.inputs, node.outputs) for node in graph.nodes]
    targets = set(itertools.compress(graph.inputs, wanted))
    step = in_batches if shared and shared.batches else pullback
    found = walk_backward(nodes, zip(graph.outputs, heads), targets, step, add_gradients)
    return [found.get(value) for value in graph.inputs]


def is_reached(node: Node, heads: Sequence[Operand | None]) -> bool:
    """Updated states pass no gradient on."""
    results = heads[: len(heads) - len(node.op.updates())]
    return node.op.needs_no_head or results.count(None) < len(results)


class Pullback(NamedTuple):
    """One operator's gradient as a graph of its own."""

    graph: Graph
    # What the graph takes, as positions among the operator's inputs, its outputs and their heads.
    operands: list[int]
    # The inputs whose gradients it gives.
    positions: list[int]


def trace_pullback(
    op: Op,
    types: Sequence[TensorType],
    wanted: Sequence[bool],
    arrived: Sequence[bool],
    uniform: bool = False,
) -> Pullback:
    """With `uniform`, the graph takes one number for all the elements of a head."""
    F = GraphBuilder()
    inputs = [F.input(type_) for type_ in types]
    outputs = [F.input(result.type) for result in F.all(op, *inputs)]
    heads = [
        F.input(x.type._replace(shape=())).broadcast_to(x.shape) if uniform else F.input(x.type)
        for x in outputs
    ]
    given = [head if present else None for head, present in zip(heads, arrived)]
    gradients = input_gradients(F, op, inputs, outputs, given, wanted)
    whole = F.finish([gradient for gradient in gradients if gradient is not None])
    used = [i for i, v in enumerate(whole.inputs) if whole.consumers[v] or v in whole.output_set]
    graph = Graph([whole.inputs[i] for i in used], whole.nodes, whole.outputs)
    return Pullback(graph, used, [i for i, g in enumerate(gradients) if g is not None])
