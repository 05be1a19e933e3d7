"""Gathers elementwise operators and reductions into Loops, each one pass over memory."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from remx.backends.selection import is_loadable
from remx.compiler.passes.precision import is_widening
from remx.core.dtypes import DType
from remx.core.layout import has_short_rows
from remx.core.sizes.memo import Memo
from remx.core.sizes.symbols import matches
from remx.core.types import Shape
from remx.graph.ir import Graph, Node, Value, cut_out
from remx.graph.op import Op
from remx.graph.rewrite import checked
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.fused import Loop
from remx.ops.tensor.reduce import Reduction

# Bounds the time to compile a loop, and the memory streams that it keeps going.
_MOST_NODES = 48

CanLoop = Callable[[Node], bool]
# Takes an operator, and the dtypes of its inputs and outputs.
Compiles = Callable[[Op, Sequence[DType]], bool]


class _Group:
    """A loop that is still open. It reads only what has already been emitted."""

    def __init__(self, space: Shape) -> None:
        self.space = space
        self.axes: tuple[int, ...] = ()
        self.nodes: list[Node] = []
        self.reads: set[Value] = set()

    def feeds_on_reductions(self) -> bool:
        """Rows are reduced one at a time, so their results are ready while the row is in cache."""
        is_by_row = self.axes == (len(self.space) - 1,) and len(self.space) > 1
        return is_by_row and not has_short_rows(self.space)

    def row_shape(self) -> Shape:
        return (*self.space[:-1], 1)


class _Fuser:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.emitted: list[Node] = []
        self.open: list[_Group] = []
        self.owners: dict[Value, _Group] = {}

    def add_barrier(self, node: Node) -> None:
        for group in self._sources(node):
            self.close(group)
        self.emitted.append(node)

    def add(self, node: Node, widenings: Mapping[Value, Node]) -> None:
        """A cast that widens an input joins the loop that reads it, so that it is never stored."""
        nodes = [node]
        if widenings:
            casts = [widenings[value] for value in dict.fromkeys(node.inputs) if value in widenings]
            nodes, sources = [*casts, node], {cast.outputs[0]: cast.inputs[0] for cast in casts}
            node = node.reading(sources.get(value, value) for value in node.inputs)
        op, space = node.op, node.outputs[0].type.shape
        axes: tuple[int, ...] = ()
        if isinstance(op, Reduction):
            space = node.inputs[0].type.shape
            axes = op.reduced_axes(len(space))
        joined: list[_Group] = []
        for group in self._sources(node):
            if self._fits(node, space, axes, group, joined):
                joined.append(group)
            else:
                self.close(group)
        # Sharing a large input with a neighbour saves reading it twice.
        large = [value for value in node.inputs if matches(value.type.shape, space)]
        for group in self.open:
            shares = group not in joined and not group.reads.isdisjoint(large)
            is_beside = shares and matches(group.space, space)
            if is_beside and self._fits(node, space, axes, group, joined):
                joined.append(group)
        if not joined:
            joined = [_Group(space)]
            self.open.append(joined[0])
        self._merge(joined, nodes, axes)
        if len(self.open) > _MOST_NODES:
            self.close(self.open[0])

    def _sources(self, node: Node) -> Iterable[_Group]:
        owners = self.owners
        return {owners[value]: None for value in node.inputs if value in owners}

    def _fits(
        self, node: Node, space: Shape, axes: tuple[int, ...], group: _Group, joined: list[_Group]
    ) -> bool:
        count, reduced = len(group.nodes), {(), axes, group.axes}
        for other in joined:
            count += len(other.nodes)
            reduced.add(other.axes)
        if count >= _MOST_NODES or len(reduced) > 2 or (joined and joined[0].space != group.space):
            return False
        if not group.axes:
            return matches(space, group.space)
        read = [value for value in node.inputs if self.owners.get(value) is group]
        if group.feeds_on_reductions():
            shapes = group.space, group.row_shape()
            return all(value.type.shape in shapes for value in read) and (
                space == group.space or (space in shapes and not axes)
            )
        producers = self.graph.producers
        return space == group.space and not any(
            isinstance(producers[v].op, Reduction) for v in read
        )

    def _merge(self, groups: list[_Group], nodes: list[Node], axes: tuple[int, ...]) -> None:
        target = groups[0]
        for other in reversed(groups[1:]):
            self.open.remove(other)
            nodes = other.nodes + nodes
            axes = other.axes or axes
        target.nodes += nodes
        target.axes = target.axes or axes
        for node in nodes:
            target.reads.update(node.inputs)
            for value in node.outputs:
                self.owners[value] = target

    def close(self, group: _Group) -> None:
        self.open.remove(group)
        for node in group.nodes:
            for value in node.outputs:
                del self.owners[value]
        body = cut_out(self.graph, group.nodes)
        loop = Loop(body=body, space=group.space, axes=group.axes)
        self.emitted.append(Node(loop, body.inputs, body.outputs, group.nodes[0].name))


def loop_test(compiles: Compiles) -> CanLoop:
    """Tells whether a node can be part of a Loop. It serves one pass."""
    memo: Memo[bool] = Memo()

    def can_loop(node: Node) -> bool:
        if not isinstance(node.op, (Elementwise, Reduction)):
            return False
        key = node.op.key, *[value.type for value in node.inputs]
        return memo.find(key, _can_loop, node, compiles)

    return can_loop


def _can_loop(node: Node, compiles: Compiles) -> bool:
    if not all(is_loadable(value.type) for value in node.inputs + node.outputs):
        return False
    if not compiles(node.op, node.dtypes):
        return False
    if isinstance(node.op, Reduction):
        return node.outputs[0].type.size < node.inputs[0].type.size
    return True


def _with_reductions_early(graph: Graph) -> list[Node]:
    """Each reduction straight after what it reduces, before another reader can close that loop."""
    reductions: dict[Value, list[Node]] = {}
    for node in graph.nodes:
        if isinstance(node.op, Reduction):
            reductions.setdefault(node.inputs[0], []).append(node)
    ordered: dict[int, Node] = {}
    for node in graph.nodes:
        ordered[id(node)] = node
        for value in node.outputs:
            if value in reductions and not isinstance(node.op, Reduction):
                ordered.update((id(reader), reader) for reader in reductions[value])
    return list(ordered.values())


def _with_own_widenings(graph: Graph, can_loop: CanLoop) -> tuple[Graph, dict[Value, Node]]:
    """Repeats each cast to float32 for every node that could compute it on the way."""
    shared = {n.outputs[0]: n for n in graph.nodes if is_widening(n) and can_loop(n)}
    if not shared:
        return graph, {}
    nodes, widenings = [], {}
    for node in graph.nodes:
        if not is_widening(node) and can_loop(node):
            space = (node.inputs if isinstance(node.op, Reduction) else node.outputs)[0].type.shape
            own = {v: Value(v.type) for v in node.inputs if v in shared and v.type.shape == space}
            for old, new in own.items():
                widenings[new] = shared[old]._replace(outputs=(new,))
                nodes.append(widenings[new])
            node = node._replace(inputs=tuple(own.get(value, value) for value in node.inputs))
        nodes.append(node)
    return Graph(graph.inputs, nodes, graph.outputs).pruned(), widenings


def fuse_loops(graph: Graph, compiles: Compiles) -> Graph:
    """A value that anything outside its Loop uses stays an output of it."""
    can_loop = loop_test(compiles)
    graph, widenings = _with_own_widenings(graph, can_loop)
    fuser = _Fuser(graph)
    for node in _with_reductions_early(graph):
        if not can_loop(node):
            fuser.add_barrier(node)
        elif node.outputs[0] not in widenings:
            fuser.add(node, widenings)
    while fuser.open:
        fuser.close(fuser.open[0])
    return checked(Graph(graph.inputs, fuser.emitted, graph.outputs))
