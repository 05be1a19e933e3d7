"""The immutable graph that the compiler works on."""

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from remx.core.cache import cached_property
from remx.core.dtypes import DType
from remx.graph.op import Op


class Value:
    """An input of a graph or an output of a node, compared by identity.

    Its type is a TensorType, except in a user's graph, where a Program's inputs have a PartialType
    and the rest None.
    """

    __slots__ = ("name", "type")

    def __init__(self, type_: Any, name: str = "") -> None:
        self.type = type_
        self.name = name

    def __repr__(self) -> str:
        return f"<{self.name or 'value'} {self.type}>"

    def substituted(self, substitute: Callable[[Any], Any]) -> "Value":
        type_ = substitute(self.type)
        return self if type_ is self.type else Value(type_, self.name)


class Node(NamedTuple):
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    name: str = ""
    # In a graph that goes back to the user: the attributes, as they are spelt in files.
    attrs: Mapping[str, str] = {}

    @property
    def dtypes(self) -> list[DType]:
        """Of its inputs, and then of its outputs."""
        return [value.type.dtype for value in self.inputs + self.outputs]

    def reading(self, inputs: Iterable[Value]) -> "Node":
        return new_node((self.op, tuple(inputs), self.outputs, self.name, self.attrs))


NO_ATTRS: Mapping[str, str] = Node._field_defaults["attrs"]
# From all its fields, in half the time of `Node(...)`, which passes call for nearly every node.
new_node: Callable[[tuple[Any, ...]], Node] = functools.partial(tuple.__new__, Node)


class Graph:
    """Pure: each node comes after those that it reads, and nothing is overwritten."""

    _is_pruned = False

    def __init__(self, inputs: Iterable[Value], nodes: Iterable[Node], outputs: Iterable[Value]):
        self.inputs = tuple(inputs)
        self.nodes = tuple(nodes)
        self.outputs = tuple(outputs)

    @property
    def values(self) -> list[Value]:
        """All of them, in the order in which they are defined."""
        return [*self.inputs, *[value for node in self.nodes for value in node.outputs]]

    @cached_property
    def producers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def consumers(self) -> dict[Value, list[Node]]:
        """The nodes that read each value, once for every time that they do."""
        readers: dict[Value, list[Node]] = {value: [] for value in self.inputs}
        for node in self.nodes:
            for value in node.inputs:
                readers[value].append(node)
            for value in node.outputs:
                readers[value] = []
        return readers

    @cached_property
    def output_set(self) -> frozenset[Value]:
        return frozenset(self.outputs)

    @cached_property
    def read_counts(self) -> Counter[Value]:
        """How often nodes read each value, and once more if it is an output."""
        return Counter([*[value for node in self.nodes for value in node.inputs], *self.output_set])

    @cached_property
    def _last_readers(self) -> dict[Value, Node]:
        return {value: node for node in self.nodes for value in node.inputs}

    def only_consumer(self, value: Value) -> Node | None:
        """The one node that uses a value, if nothing else does: such a value may be fused away."""
        return self._last_readers.get(value) if self.read_counts[value] == 1 else None

    def only_reader(self, node: Node) -> Node | None:
        """The one node that uses another's outputs, each at most once, if nothing else does."""
        used = [v for v in node.outputs if v in self.read_counts]
        readers = [self.only_consumer(value) for value in used]
        return readers[0] if len(set(map(id, readers))) == 1 else None

    def substituted(self, substitute: Callable[[Any], Any]) -> "Graph":
        parts = self.inputs, self.nodes, self.outputs
        return self if (new := substitute(parts)) is parts else Graph(*new)

    def pruned(self) -> "Graph":
        """Without the nodes that no output depends on."""
        if self._is_pruned:
            return self
        nodes = needed_nodes(self.nodes, self.outputs)
        graph = self if len(nodes) == len(self.nodes) else Graph(self.inputs, nodes, self.outputs)
        graph._is_pruned = True
        return graph

    @property
    def wiring(self) -> tuple[Any, ...]:
        """Equal for graphs with the same dtypes and operators, but for scalars, connected alike."""
        number = {value: i for i, value in enumerate(self.values)}.__getitem__
        nodes = [(node.op.key, *map(number, node.inputs)) for node in self.nodes]
        dtypes = tuple([value.type.dtype for value in self.inputs])
        return dtypes, *nodes, tuple(map(number, self.outputs))

    @cached_property
    def fingerprint(self) -> tuple[Any, ...]:
        """Equal for graphs that compute the same from inputs of the same types."""
        types = tuple(value.type for value in self.inputs)
        return types, self.wiring, tuple(node.op.scalars for node in self.nodes)

    def __str__(self) -> str:
        numbers = {value: f"%{i}" for i, value in enumerate(self.values)}

        def listed(values: Sequence[Value], typed: bool = False) -> str:
            return ", ".join(f"{numbers[v]}: {v.type}" if typed else numbers[v] for v in values)

        body = [f"  {listed(n.outputs, True)} = {n.op} {listed(n.inputs)}" for n in self.nodes]
        return "\n".join(
            [f"graph {listed(self.inputs, True)}", *body, f"  -> {listed(self.outputs)}"]
        )


def subgraph(nodes: Sequence[Node], is_output: Callable[[Value], object]) -> Graph:
    """Some nodes of a graph, with whatever they read from outside as inputs."""
    defined = {value: None for node in nodes for value in node.outputs}
    inputs = {value: None for node in nodes for value in node.inputs if value not in defined}
    return Graph(inputs, nodes, filter(is_output, defined))


def cut_out(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """The subgraph whose outputs are the values that the rest of the graph uses."""
    # For each value that they define, how many reads are not their own.
    outside: dict[Value, int] = {}
    for node in nodes:
        for value in node.inputs:
            if value in outside:
                outside[value] -= 1
        for value in node.outputs:
            outside[value] = graph.read_counts[value]
    return subgraph(nodes, outside.__getitem__)


def needed_nodes(nodes: Sequence[Node], outputs: Iterable[Value]) -> list[Node]:
    live, kept = set(outputs), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
            kept.append(node)
    return kept[::-1]
