"""Builds typed graphs, and replays graphs through any emitter."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from remx.core.sizes.memo import Memo
from remx.core.types import TensorType
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.ir import NO_ATTRS, Graph, Node, Value, new_node
from remx.graph.op import Op
from remx.graph.rules import output_types
from remx.graph.scalars import RoundsScalars

_payload, _type = attrgetter("payload"), attrgetter("type")


class _Template:
    """Nodes that were added for some values, to be added again for others of the same types."""

    def __init__(self, given: list[Value], nodes: list[Node], results: Sequence[Operand | None]):
        self._given, self._nodes = given, nodes
        self._results = [None if x is None else x.payload for x in results]

    def stamp(self, F: "GraphBuilder", given: list[Value]) -> list[Operand | None]:
        twins, name = dict(zip(self._given, given)), F.node_name
        twin, add = twins.__getitem__, F.nodes.append
        for op, inputs, outputs, _, _ in self._nodes:
            for value in outputs:
                twins[value] = Value(value.type)
            add(new_node((op, tuple(map(twin, inputs)), tuple(map(twin, outputs)), name, NO_ATTRS)))
        return [None if v is None else Operand(F, twins[v], v.type) for v in self._results]


class GraphBuilder(Emitter):
    """An emitter that adds a node for each operator, checking its types."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        # Given to new nodes, so that errors and reports can name the user's layer.
        self.node_name = ""
        self._types: Memo[list[TensorType]] = Memo()
        self._templates: Memo[list[_Template]] = Memo()

    def input(self, type_: TensorType, name: str = "") -> Operand:
        self.inputs.append(Value(type_, name))
        return self.operand(self.inputs[-1])

    def operand(self, value: Value) -> Operand:
        return Operand(self, value, value.type)

    def all(self, op: Op, *inputs: Operand) -> list[Operand]:
        given = list(map(_type, inputs))
        types = self._types.find((op.key, *given), output_types, op, given, self.node_name)
        if isinstance(op, RoundsScalars):  # a compiled formula does not know its dtype
            op = op.for_dtype(inputs[0].dtype)
        return self.add_node(op, inputs, types)

    def add_node(self, op: Op, inputs: Sequence[Operand], types: Sequence[Any]) -> list[Operand]:
        """For results whose types are known."""
        outputs, given = tuple(map(Value, types)), tuple(map(_payload, inputs))
        self.nodes.append(new_node((op, given, outputs, self.node_name, NO_ATTRS)))
        return [Operand(self, value, value.type) for value in outputs]

    def repeating(
        self, key: Any, operands: Sequence[Operand], emit: Callable[..., Any], *arguments: Any
    ) -> Any:
        given = list(map(_payload, operands))
        templates = self._templates.find((key, *map(_type, given)), list)
        if templates:
            return templates[0].stamp(self, given)
        start = len(self.nodes)
        results = emit(*arguments)
        if len(set(given)) == len(given):  # or else their roles cannot be told apart
            templates.append(_Template(given, self.nodes[start:], results))
        return results

    def finish(self, outputs: Sequence[Operand]) -> Graph:
        return Graph(self.inputs, self.nodes, [operand.payload for operand in outputs]).pruned()


def expansion(op: Op, types: Sequence[TensorType]) -> Graph:
    """The graph of an operator's `expand`."""
    F = GraphBuilder()
    return F.finish(as_list(op.expand(F, *map(F.input, types))))


def expand_as(F: Emitter, op: Op, inputs: Sequence[Operand], node: str = "") -> list[Operand]:
    """Emits an operator's `expand`, with results of exactly the types that its rules declare."""
    return F.repeating((_expanded, op.meaning), inputs, _expanded, F, op, inputs, node)


def _expanded(F: Emitter, op: Op, inputs: Sequence[Operand], node: str) -> list[Operand]:
    types = output_types(op, [operand.type for operand in inputs], node)
    results = as_list(op.expand(F, *inputs))
    return [x.reshape(t.shape).astype(t.dtype) for x, t in zip(results, types, strict=True)]


def replay(F: Emitter, graph: Graph, inputs: Sequence[Operand]) -> dict[Value, Operand]:
    """Emits every node of a graph, and gives what each of its values became."""
    operands = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands.update(zip(node.outputs, F.all(node.op, *[operands[v] for v in node.inputs])))
    return operands


def call_graph(F: Emitter, graph: Graph, inputs: Sequence[Operand]) -> list[Operand]:
    operands = replay(F, graph, inputs)
    return [operands[value] for value in graph.outputs]
