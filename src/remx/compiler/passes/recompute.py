"""Chooses what a forward pass keeps for the backward one, and what that computes again."""

from collections.abc import Callable, Mapping, Sequence, Set

from remx.backends import costs
from remx.core.sizes.symbols import typical
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import checked
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.flops import typical_flops

_LONGEST_CHAIN = 8
_LONGEST_RECIPE = 12
# Up to this many elements, a value is simply kept.
_SMALL = 4096


# For each value that is not kept, the nodes that make it from those that are.
_Recipes = Mapping[Value, Sequence[Node]]


class _Recomputation:
    def __init__(
        self, forward: Graph, links: dict[Value, Value], unkept: Set[Value], recipes: _Recipes
    ) -> None:
        self.forward, self.unkept, self.recipes = forward, unkept, recipes
        self.remade: dict[Value, Value] = {}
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
        if value in self.recipes:
            if value not in self.remade:
                self.remade[value] = self.repeat_chain(self.recipes[value])
            return self.remade[value]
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


def _recipe(
    forward: Graph, value: Value, kept: Set[Value], fuses: Callable[[Node], bool]
) -> list[Node] | None:
    """A few elementwise nodes that make `value` from kept values and much smaller ones."""
    nodes: dict[int, Node] = {}
    size = typical(value.type.size)

    def add(value: Value, depth: int) -> bool:
        node = forward.producers.get(value)
        if node is None or depth > _LONGEST_CHAIN or len(node.outputs) > 1:
            return False
        if id(node) in nodes:
            return True
        if not isinstance(node.op, Elementwise) or not fuses(node):
            return False
        missing = [v for v in node.inputs if v not in kept and 8 * typical(v.type.size) > size]
        if not all(add(v, depth + 1) for v in missing):
            return False
        nodes[id(node)] = node
        return len(nodes) <= _LONGEST_RECIPE

    return list(nodes.values()) if add(value, 1) else None


def _recipes(forward: Graph, result_count: int, fuses: Callable[[Node], bool]) -> _Recipes:
    """For as many kept values as there is time for. None is made from another of them."""
    sizes = {value: typical(value.type.nbytes) for value in forward.outputs[result_count:]}
    total, flops = sum(sizes.values()), typical_flops(forward)
    left, kept, recipes = costs.recomputed_bytes(total, flops), {*forward.inputs, *sizes}, {}
    for value in (node.outputs[0] for node in forward.nodes if left):
        # A value far below the mean size is not worth a step of its own.
        is_worth = value in sizes and total // (8 * len(sizes)) < sizes[value] <= left
        nodes = is_worth and _recipe(forward, value, kept, fuses)
        if nodes and not any(node.outputs[0] in recipes for node in nodes):
            recipes[value], left = nodes, left - sizes[value]
            kept.remove(value)
    return recipes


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
    `unkept` values are computed again too, and are the same Values in both graphs. If much is still
    kept, so are activations that products read.
    """
    graphs = _split(forward, backward, result_count, fuses, unkept, {})
    if recipes := _recipes(graphs[0], result_count, fuses):
        return _split(forward, backward, result_count, fuses, unkept, recipes)
    return graphs


def _with_late_products(backward: Graph, dropped: Set[Value]) -> Sequence[Node]:
    """A weight's gradient waits for the loop that masks the data's gradient by the same activation.
    That loop reads all that the activation is made of, and so stores it at little cost."""
    masking = {
        value: node
        for value in dropped
        for node in backward.consumers[value]
        if isinstance(node.op, Elementwise)
    }
    nodes: list[Node] = []
    waiting: dict[int, list[Node]] = {id(node): [] for node in masking.values()}
    ready: list[Node] = []
    for node in backward.nodes:
        if node.op.heavy:
            nodes, ready = nodes + ready, []
            awaited = [id(masking[v]) for v in node.inputs if id(masking.get(v)) in waiting]
            if awaited and not any(backward.consumers[value] for value in node.outputs):
                waiting[awaited[0]].append(node)
                continue
        nodes.append(node)
        ready += waiting.pop(id(node), [])
    return nodes + ready


def _split(
    forward: Graph,
    backward: Graph,
    result_count: int,
    fuses: Callable[[Node], bool],
    unkept: Set[Value],
    recipes: _Recipes,
) -> tuple[Graph, Graph]:
    offered = forward.outputs[result_count:]
    heads = backward.inputs[len(offered) :]
    used = {value for node in backward.nodes for value in node.inputs} | backward.output_set
    links = {value: source for value, source in zip(backward.inputs, offered) if value in used}
    again = _Recomputation(forward, links, unkept, recipes)
    dropped = {value for value, source in links.items() if source in recipes}

    def provided(value: Value, reader: Node) -> Value:
        if (
            typical(value.type.size) > _SMALL
            and isinstance(reader.op, Elementwise)
            and fuses(reader)
        ):
            if value in recipes:
                again.fetch(value)  # here it shares the loop
                return again.repeat_chain(recipes[value])
            chain = again.chain_to(value)
            if chain and all(map(fuses, chain)):
                return again.repeat_chain(chain)
        return again.fetch(value)

    for node in _with_late_products(backward, dropped) if dropped else backward.nodes:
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
