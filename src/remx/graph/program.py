"""A user's graph, lowered but not yet typed: the work that all input shapes share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from remx.core.types import PartialType, TensorType, is_known
from remx.graph import autocast
from remx.graph.builder import GraphBuilder, expand_as
from remx.graph.inference import infer_dtypes, infer_shapes
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op
from remx.graph.rules import SEED_TYPE

_UNTYPED = PartialType()


class Program(NamedTuple):
    """A pure graph, and the effects that the runtime adds around it."""

    graph: Graph
    # How many of the last inputs are seeds, to be drawn for every call.
    seeds: int
    # The positions of the inputs that are overwritten with the last outputs.
    updates: tuple[int, ...]

    @property
    def result_count(self) -> int:
        return len(self.graph.outputs) - len(self.updates)


class ProgramBuilder:
    """Takes operators as users call them, and makes their randomness and mutation explicit."""

    def __init__(self) -> None:
        self._inputs: list[Value] = []
        self._seeds: list[Value] = []
        self._nodes: list[Node] = []
        self._latest: dict[Value, Value] = {}

    def input(self, name: str, type_: PartialType = _UNTYPED) -> Value:
        self._inputs.append(Value(type_, name))
        return self._inputs[-1]

    def call(self, op: Op, inputs: Sequence[Value], name: str) -> tuple[Value, ...]:
        """All the outputs of a new node, hidden ones too."""
        current = list(map(self._latest.get, inputs, inputs))
        if op.is_random():
            self._seeds.append(Value(PartialType(*SEED_TYPE), f"{name}_seed"))
            current.append(self._seeds[-1])
        outputs = tuple([Value(None, f"{name}_{suffix}") for suffix in op.output_names()])
        self._nodes.append(Node(op, tuple(current), outputs, name))
        if updates := op.updates():
            for position, value in zip(reversed(updates), reversed(outputs)):
                self._latest[inputs[position]] = value
        return outputs

    def finish(self, outputs: Sequence[Value]) -> Program:
        updates = tuple(i for i, value in enumerate(self._inputs) if value in self._latest)
        written = [self._latest[self._inputs[position]] for position in updates]
        graph = Graph(self._inputs + self._seeds, self._nodes, [*outputs, *written])
        return Program(graph, len(self._seeds), updates)


def resolve_open_dimensions(graph: Graph, types: Sequence[TensorType]) -> Graph:
    """Fills in attributes such as `zeros(shape=(0, 10))` from how their results are used."""
    kinds = {kind for kind in {type(node.op) for node in graph.nodes} if kind.defines("resolved")}
    if all(is_known(node.op.shapes()) for node in graph.nodes if type(node.op) in kinds):  # type: ignore[arg-type]
        return graph
    shapes = infer_shapes(graph, {value: type_.shape for value, type_ in zip(graph.inputs, types)})
    nodes = [
        n._replace(op=n.op.resolved([shapes[v] for v in n.outputs])) if type(n.op) in kinds else n
        for n in graph.nodes
    ]
    return Graph(graph.inputs, nodes, graph.outputs)


def specialize(graph: Graph, types: Sequence[TensorType]) -> Graph:
    """The typed graph for these inputs, with pure compositions written out."""
    graph = resolve_open_dimensions(graph, types)
    F, policy = GraphBuilder(), autocast.current.policy
    operands = {v: F.input(t, v.name) for v, t in zip(graph.inputs, types, strict=True)}
    pure = {
        kind
        for kind in {type(node.op) for node in graph.nodes}
        if kind.defines("expand") and not (kind.defines("compute") or kind.defines("gradient"))
    }
    for node in graph.nodes:
        F.node_name = node.name
        op, inputs = node.op, [operands[value] for value in node.inputs]
        if policy is not None:
            dtypes = policy.dtypes_for(op, [operand.type for operand in inputs])
            inputs = [operand.astype(dtype) for operand, dtype in zip(inputs, dtypes)]
        results = expand_as(F, op, inputs, node.name) if type(op) in pure else F.all(op, *inputs)
        operands.update(zip(node.outputs, results))
    outputs = [operands[value] for value in graph.outputs]
    if policy is not None and all(type_.dtype != policy.dtype for type_ in types):
        # Results keep the dtypes that inference, which knows nothing of the policy, promises.
        given = {value: type_.dtype for value, type_ in zip(graph.inputs, types)}
        promised: dict[Value, Any] = infer_dtypes(graph, given)
        outputs = [
            x.astype(x.dtype if promised[v] is None else promised[v])
            for x, v in zip(outputs, graph.outputs)
        ]
    return F.finish(outputs)
