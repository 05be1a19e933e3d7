"""What the passes over a Symbol's graph share. They build new nodes, and leave the old ones alone."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from mxnet.symbol.nodes import Output, SymbolNode, ordered
from remx.formats.symbol_json import parse_operator
from remx.graph.op import find_op
from remx.runtime.state import state


def title_of(node: SymbolNode) -> str:
    return "null" if node.op is None else node.op.title()


def make_node(
    title: str, name: str, attrs: Mapping[str, str], inputs: Sequence[Output]
) -> SymbolNode:
    op = parse_operator(find_op(title), attrs, state.mode._replace(training=False))
    return SymbolNode(op, name, dict(attrs), tuple(inputs))


def with_inputs(node: SymbolNode, inputs: Sequence[Output]) -> SymbolNode:
    return SymbolNode(node.op, node.name, dict(node.attrs), tuple(inputs))


class Readers:
    """Which nodes read each node's outputs."""

    def __init__(self, heads: Sequence[Output]) -> None:
        self.nodes, self.heads = ordered(heads), {node for node, _ in heads}
        self._readers: dict[SymbolNode, list[tuple[SymbolNode, int]]] = defaultdict(list)
        for node in self.nodes:
            for source, index in node.inputs:
                self._readers[source].append((node, index))

    def all(self, node: SymbolNode) -> list[SymbolNode]:
        return list(dict.fromkeys(reader for reader, _ in self._readers[node]))

    def only(self, node: SymbolNode) -> SymbolNode | None:
        """The one node that reads it, each output at most once, if it is not a result."""
        reads = self._readers[node]
        is_private = node not in self.heads and len(set(reads)) == len(reads)
        return reads[0][0] if is_private and len(self.all(node)) == 1 else None


# Takes an old node and a function that finds what old outputs have become; None keeps the node.
Rule = Callable[[SymbolNode, Callable[[Output], Output]], SymbolNode | None]


def rebuilt(heads: Sequence[Output], rule: Rule) -> list[Output]:
    twins: dict[SymbolNode, SymbolNode] = {}

    def find(output: Output) -> Output:
        return twins[output[0]], output[1]

    for node in ordered(heads):
        twins[node] = rule(node, find) or with_inputs(node, list(map(find, node.inputs)))
    return list(map(find, heads))
