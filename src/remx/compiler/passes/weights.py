"""Finds what depends on weights alone, so that it is computed once and not at every call."""

from typing import NamedTuple

from remx.core.sizes.symbols import symbols_in, typical
from remx.graph.ir import Graph, Node, Value, subgraph
from remx.graph.rewrite import checked
from remx.ops.primitives.rescaling import WeightReduction


class Recipe(NamedTuple):
    """How a value follows from some of a graph's inputs."""

    graph: Graph
    sources: tuple[int, ...]


def invariant_values(graph: Graph, weights: frozenset[int]) -> set[Value]:
    """The weights, and what cheap operators make of them and of constants."""
    invariant = {graph.inputs[position] for position in weights}
    for node in graph.nodes:
        is_cheap = node.op.hoistable or node.op.strided or not node.inputs
        if is_cheap and invariant.issuperset(node.inputs) and not symbols_in(node.op):
            invariant.update(node.outputs)
    return invariant


def hoist(graph: Graph, weights: frozenset[int]) -> tuple[Graph, list[Recipe]]:
    """Turns computed weight operands into further inputs, each with its recipe."""
    invariant = invariant_values(graph, weights)
    positions = {value: position for position, value in enumerate(graph.inputs)}
    order = {id(node): number for number, node in enumerate(graph.nodes)}
    recipes: dict[Value, Recipe] = {}
    of_weights: set[Value] = set()  # whatever their role
    for node in graph.nodes:
        if node.outputs[0] in invariant:
            if isinstance(node.op, WeightReduction) or not of_weights.isdisjoint(node.inputs):
                of_weights.update(node.outputs)
        else:
            for value in (*_weight_operands(node), *filter(of_weights.__contains__, node.inputs)):
                if value in invariant and value not in recipes:
                    nodes = sorted(_ancestors(graph, value), key=lambda n: order[id(n)])
                    if not all(n.op.strided or not n.inputs for n in nodes):
                        recipe = subgraph(nodes, {value}.__contains__)
                        recipes[value] = Recipe(recipe, tuple(positions[v] for v in recipe.inputs))
    fresh = {value: Value(value.type) for value in recipes}
    nodes = [n.reading(map(fresh.get, n.inputs, n.inputs)) for n in graph.nodes]
    hoisted = Graph([*graph.inputs, *fresh.values()], nodes, graph.outputs)
    return checked(hoisted.pruned()), list(recipes.values())


def _weight_operands(node: Node) -> list[Value]:
    """An Executor calls all its inputs weights, so the roles of operands tell them from data."""
    if node.op.heavy:
        return list(node.inputs[1:])
    size = typical(node.outputs[0].type.size)
    return [value for value in node.inputs if typical(value.type.size) < size]


def _ancestors(graph: Graph, value: Value) -> list[Node]:
    found, unvisited = {}, [value]
    while unvisited:
        node = graph.producers.get(unvisited.pop())
        if node is not None and id(node) not in found:
            found[id(node)] = node
            unvisited.extend(node.inputs)
    return list(found.values())
