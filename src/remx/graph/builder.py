"""Builds typed graphs, and replays graphs through any emitter."""

from collections.abc import Sequence

from remx.core.types import TensorType
from remx.graph.emitter import Emitter, Operand, as_list
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op
from remx.graph.rules import output_types
from remx.graph.scalars import RoundsScalars


class GraphBuilder(Emitter):
    """An emitter that adds a node for each operator, checking its types."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        # Given to new nodes, so that errors and reports can name the user's layer.
        self.node_name = ""

    def input(self, type_: TensorType, name: str = "") -> Operand:
        self.inputs.append(Value(type_, name))
        return self.operand(self.inputs[-1])

    def operand(self, value: Value) -> Operand:
        return Operand(self, value, value.type)

    def all(self, op: Op, *inputs: Operand) -> list[Operand]:
        types = output_types(op, [operand.type for operand in inputs], self.node_name)
        if isinstance(op, RoundsScalars):  # a compiled formula does not know its dtype
            op = op.for_dtype(inputs[0].dtype)
        outputs = tuple([Value(type_) for type_ in types])
        self.nodes.append(Node(op, tuple([x.payload for x in inputs]), outputs, self.node_name))
        return [Operand(self, value, value.type) for value in outputs]

    def finish(self, outputs: Sequence[Operand]) -> Graph:
        return Graph(self.inputs, self.nodes, [operand.payload for operand in outputs]).pruned()


def expansion(op: Op, types: Sequence[TensorType]) -> Graph:
    """The graph of an operator's `expand`."""
    F = GraphBuilder()
    return F.finish(as_list(op.expand(F, *map(F.input, types))))


def expand_as(F: Emitter, op: Op, inputs: Sequence[Operand]) -> list[Operand]:
    """Emits an operator's `expand`, with results of exactly the types that its rules declare."""
    types = output_types(op, [operand.type for operand in inputs])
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
