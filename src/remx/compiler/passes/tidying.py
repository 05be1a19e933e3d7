"""The rewrites that only tidy a graph: they write compositions out, and drop needless work."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from remx.core.dtypes import float32, float64
from remx.core.sizes.symbols import hashable, matches
from remx.graph.builder import expand_as
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.op import Op, find_op
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.basic import Constant, ReshapeTo, Transpose
from remx.ops.primitives.matmul import MatMul, swap_last
from remx.ops.tensor.pointwise import AddN
from remx.ops.tensor.reduce import Reduction

# The time to compile one formula grows faster than its inputs, so a longer sum is added in pairs.
_MOST_TERMS = 32
_Power = find_op("_power_scalar")
_SIMPLIFIED = Reduction, Constant, _Power, AddN, Transpose


class _Inliner(Rewriter):
    def __init__(self, old: Graph, inlines: Callable[[type[Op]], bool]) -> None:
        super().__init__(old)
        self.inlines = inlines

    def all(self, op: Op, *inputs: Operand) -> list[Operand]:
        return expand_as(self, op, inputs) if self.inlines(type(op)) else super().all(op, *inputs)


def _inline(graph: Graph, inlines: Callable[[type[Op]], bool]) -> Graph:
    kinds = set(filter(inlines, {type(node.op) for node in graph.nodes}))

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        if type(node.op) not in kinds:
            return None
        return expand_as(F, node.op, [F[value] for value in node.inputs])

    return rewrite(graph, rule, _Inliner(graph, inlines)) if kinds else graph.pruned()


def decompose(graph: Graph, keep: Collection[type[Op]] = ()) -> Graph:
    """Writes out every operator that has an expansion, except the kinds to keep."""
    return _inline(graph, lambda kind: kind.defines("expand") and kind not in keep)


def inline_compositions(graph: Graph) -> Graph:
    """Writes out the operators that have no NumPy kernel of their own."""
    return _inline(graph, lambda kind: not kind.defines("compute"))


def simplify(graph: Graph) -> Graph:
    """Drops copies, joins reshapes, and shrinks constants to one element that is broadcast."""
    viewed: dict[Value, Value] = {}

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        op, type_ = node.op, node.outputs[0].type
        if not (op.view or isinstance(op, _SIMPLIFIED)):
            return None
        if op.view:
            source = viewed[node.outputs[0]] = viewed.get(node.inputs[0], node.inputs[0])
            is_first = isinstance(op, ReshapeTo) and source is node.inputs[0]
            if is_first and not matches(source.type, type_):
                return None
            return [F[source].reshape(type_.shape)]
        if isinstance(op, Reduction) and _has_lone_terms(node):
            return [F[node.inputs[0]].reshape(type_.shape)]
        if isinstance(op, Transpose) and (factors := _of_turned_product(graph, node)):
            return [F(MatMul(), swap_last(F[factors[1]]), F[factors[0]])]
        if isinstance(op, Constant) and op.shape:
            return [F.constant(op.value, (), op.dtype).broadcast_to(op.shape)]
        if isinstance(op, _Power) and op.scalars == (2,):
            return [F.square(F[node.inputs[0]])]
        if isinstance(op, _Power) and op.scalars == (3,) and type_.dtype in (float32, float64):
            return [F.square(F[node.inputs[0]]) * F[node.inputs[0]]]  # as in GELU by tanh
        if isinstance(op, AddN) and type_.dtype.itemsize != 2 and _adds_in_pairs(graph, node):
            return [sum((F[term] for term in node.inputs[1:]), F[node.inputs[0]])]
        return None

    return rewrite(graph, rule)


def _of_turned_product(graph: Graph, node: Node) -> tuple[Value, Value] | None:
    """a and b, if it gives (a.T @ b).T, as for a dense layer's weight. b.T @ a turns one matrix less."""
    if not _turns_matrix(node) or not graph.only_consumer(node.inputs[0]):
        return None
    product = graph.producers.get(node.inputs[0])
    if product is None or product.op.meaning != MatMul().meaning:
        return None
    left = graph.producers.get(product.inputs[0])
    return (left.inputs[0], product.inputs[1]) if left and _turns_matrix(left) else None


def _turns_matrix(node: Node) -> bool:
    is_matrix = isinstance(node.op, Transpose) and len(node.outputs[0].type.shape) == 2
    return is_matrix and node.op.order(2) == (1, 0)  # type: ignore[attr-defined]


def _has_lone_terms(node: Node) -> bool:
    """Whether a reduction is over axes of length 1, and gives each element as it is."""
    op: Any = node.op
    (shape, dtype, _), result = node.inputs[0].type, node.outputs[0].type
    is_plain = op.reducer in ("sum", "mean", "max", "min") and dtype == result.dtype
    return is_plain and matches(op.count(shape), 1)


def _adds_in_pairs(graph: Graph, node: Node) -> bool:
    """Then each product among the terms adds itself to the total, and is never stored."""
    producers = filter(None, map(graph.producers.get, node.inputs))
    return len(node.inputs) > _MOST_TERMS or any(x.op.takes_epilogue for x in producers)


def share_common(graph: Graph, is_cheap: Callable[[Op], bool]) -> Graph:
    """Computes equal nodes once. Cheap ones are left: repeating them costs less than storing them."""
    seen: dict[tuple[object, ...], Node] = {}

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        if is_cheap(node.op):
            return None
        inputs = map(F.replaced.get, node.inputs, node.inputs)
        first = seen.setdefault((hashable(node.op.meaning), *inputs), node)
        return None if first is node else [F[value] for value in first.outputs]

    return rewrite(graph, rule, prune=False)


def share_weight_views(graph: Graph) -> Graph:
    """Each step of an unrolled network transposes the same weights. With one transpose for all, their
    gradients are added up by the products that make them, and are not all kept until the end."""
    inputs = set(graph.inputs)
    viewed = [n.inputs[0] for n in graph.nodes if n.op.strided and n.inputs[0] in inputs]
    repeats = len(set(viewed)) < len(viewed)
    return share_common(graph, lambda op: not op.strided) if repeats else graph
