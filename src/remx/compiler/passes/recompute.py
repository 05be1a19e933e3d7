"""Chooses what a forward pass keeps for the backward one, and what that computes again."""

from collections.abc import Callable, Sequence, Set

from remx.core.sizes.symbols import typical
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import checked
from remx.ops.primitives.elementwise import Elementwise

_LONGEST_CHAIN = 8
# Up to this many elements, a value is simply kept.
_SMALL = 4096


class _Recomputation:
    def __init__(self, forward: Graph, links: dict[Value, Value], unkept: Set[Value]) -> None:
        self.forward, self.unkept = forward, unkept
        self.repeated: set[Value] = set()
        self.available = {*forward.inputs, *links.values()}
        # Each forward value's counterpart in the backward graph: given to it, or computed there.
        self.given: dict[Value, Value] = {}
        self.nodes: list[Node] = []

    def fetch(self, value: Value) -> Value:
        """Views and constants cost nothing to make again."""
        node = self.forward.producers.get(value)
        if node is not None and value in self.unkept:
            if value not in self.repeated:
                self.repeated.add(value)
                self.nodes.append(node.reading([self.fetch(v) for v in node.inputs]))
            return value
        if node is not None and (node.op.strided or not node.inputs):
            return self._repeat(node, [self.fetch(v) for v in node.inputs])
        if value not in self.given:
            self.given[value] = Value(value.type, value.name)
        return self.given[value]

    def chain_to(self, value: Value) -> list[Node] | None:
        """The longest run of nodes that makes `value` from one available array and small operands."""
        chain: list[Node] = []
        found = None
        while len(chain) < _LONGEST_CHAIN:
            node = self.forward.producers.get(value)
            if node is None or not isinstance(node.op, Elementwise) or len(node.outputs) > 1:
                break
            large = {v for v in node.inputs if v.type.shape == value.type.shape}
            if len(large) != 1:
                break
            chain.insert(0, node)
            value = large.pop()
            if value in self.available:
                found = list(chain)
        return found

    def repeat_chain(self, chain: Sequence[Node]) -> Value:
        made: dict[Value, Value] = {}
        for node in chain:
            inputs = [made.get(v) or self.fetch(v) for v in node.inputs]
            made[node.outputs[0]] = self._repeat(node, inputs)
        return made[chain[-1].outputs[0]]

    def _repeat(self, node: Node, inputs: Sequence[Value]) -> Value:
        result = Value(node.outputs[0].type)
        self.nodes.append(Node(node.op, tuple(inputs), (result,), node.name))
        return result


def split_kept(
    forward: Graph,
    backward: Graph,
    result_count: int,
    fuses: Callable[[Node], bool],
    unkept: Set[Value] = frozenset(),
) -> tuple[Graph, Graph]:
    """`forward` gives its results, then all that `backward` takes before the heads' gradients.

    The new forward graph gives its results and the kept values. The new backward one takes the
    forward inputs, the kept values and the heads' gradients. An activation that only a fused loop
    reads is computed again inside that loop, which is quicker than storing and loading it. The
    `unkept` values are computed again too, and are the same Values in both graphs.
    """
    offered = forward.outputs[result_count:]
    heads = backward.inputs[len(offered) :]
    used = {value for node in backward.nodes for value in node.inputs} | backward.output_set
    links = {value: source for value, source in zip(backward.inputs, offered) if value in used}
    again = _Recomputation(forward, links, unkept)

    def provided(value: Value, reader: Node) -> Value:
        if (
            typical(value.type.size) > _SMALL
            and isinstance(reader.op, Elementwise)
            and fuses(reader)
        ):
            chain = again.chain_to(value)
            if chain and all(map(fuses, chain)):
                return again.repeat_chain(chain)
        return again.fetch(value)

    for node in backward.nodes:
        if not links.keys().isdisjoint(node.inputs):
            node = node.reading(
                [provided(links[v], node) if v in links else v for v in node.inputs]
            )
        again.nodes.append(node)
    outputs = [again.fetch(links[v]) if v in links else v for v in backward.outputs]
    originals = [again.given.pop(value, Value(value.type)) for value in forward.inputs]
    results = forward.outputs[:result_count]
    return (
        checked(Graph(forward.inputs, forward.nodes, [*results, *again.given]).pruned()),
        checked(Graph([*originals, *again.given.values(), *heads], again.nodes, outputs)),
    )
