"""Moves a slice to the layers before it, which then make only the rows that it keeps.

A classifier reads one token of a transformer's last layer, and a decoder only the last.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from remx.core.sizes.symbols import matches, typical
from remx.core.types import Shape
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.basic import Transpose
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.matmul import MatMul
from remx.ops.tensor.reduce import Reduction
from remx.ops.tensor.reshaping import with_dim
from remx.ops.tensor.slicing import Window


class _Rows(NamedTuple):
    """`length` positions from `start`, of every `period` along an axis that counts from the end."""

    axis: int
    start: int
    length: int
    period: int

    def shape_in(self, shape: Shape) -> Shape:
        return with_dim(
            shape, len(shape) + self.axis, shape[self.axis] // self.period * self.length
        )


def move_slices(graph: Graph) -> Graph:
    asked: dict[Value, list[_Rows]] = defaultdict(list)
    # The values that are made only at these rows, and for their nodes the rows of each input.
    thinned: dict[Value, _Rows] = {}
    needs: dict[int, Sequence[_Rows | None]] = {}
    for node in reversed(graph.nodes):
        own: Sequence[_Rows | None] = ()
        if isinstance(node.op, Window):
            own = [_cut(node.op, node.inputs[0].type.shape)]
        elif not asked.keys().isdisjoint(node.outputs):
            first, *others = (rows for value in node.outputs for rows in asked.get(value, ()))
            reads = sum([graph.read_counts[value] for value in node.outputs])
            is_all = reads == 1 + len(others) and all(matches(x, first) for x in others)
            if own := _needed(node, first) if is_all else ():
                thinned.update(dict.fromkeys(node.outputs, first))
                needs[id(node)] = own
        for value, rows in zip(node.inputs, own):
            if rows is not None:
                asked[value].append(rows)

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        result = node.outputs[0]
        if result not in thinned:
            return [F[node.inputs[0]]] if node.inputs and node.inputs[0] in thinned else None
        inputs = [
            F[value] if rows is None or value in thinned else _taken(F, F[value], rows)
            for value, rows in zip(node.inputs, needs[id(node)])
        ]
        if node.op.view:
            return [inputs[0].reshape(thinned[result].shape_in(result.type.shape))]
        return F.all(node.op, *inputs)

    pays = any(isinstance(graph.producers[value].op, MatMul) for value in thinned)
    return rewrite(graph, rule) if pays else graph


def _cut(op: Window, shape: Shape) -> _Rows | None:
    """If it keeps at most half of one axis, and all of the others."""
    if 2 * typical(math.prod(op.shape)) > typical(
        math.prod(shape)
    ):  # first, since it adds no guard
        return None
    axes = [axis for axis, pair in enumerate(zip(op.shape, shape)) if not matches(*pair)]
    if len(axes) != 1 or set(op.steps) != {1}:
        return None
    rows = _Rows(axes[0] - len(shape), op.starts[axes[0]], op.shape[axes[0]], shape[axes[0]])
    return rows if typical(rows.length) else None


def _needed(node: Node, rows: _Rows) -> Sequence[_Rows | None]:
    """Of each input, where None is all of it. Empty if the node cannot make these rows alone."""
    op, result = node.op, node.outputs[0].type.shape
    shapes = [value.type.shape for value in node.inputs]
    if isinstance(op, Elementwise):
        lengths = [shape[rows.axis] if len(shape) >= -rows.axis else 1 for shape in shapes]
        return [rows if matches(length, result[rows.axis]) else None for length in lengths]
    if isinstance(op, MatMul):
        return [rows, None] if rows.axis == -2 else ()
    if len(shapes) != 1:
        return ()
    shape, rank = shapes[0], len(shapes[0])
    if isinstance(op, Transpose):
        return [rows._replace(axis=op.order(rank)[rows.axis] - rank)]
    if isinstance(op, Reduction):
        return (
            [rows] if len(result) == rank and matches(shape[rows.axis], result[rows.axis]) else ()
        )
    if op.view:
        inner = math.prod(result[rows.axis :][1:])
        for axis in range(-rank, 0):
            if matches(math.prod(shape[axis:][1:]), inner) and matches(
                shape[axis] % rows.period, 0
            ):
                return [rows._replace(axis=axis)]
    return ()


def _taken(F: Rewriter, x: Operand, rows: _Rows) -> Operand:
    shape, axis = x.shape, x.ndim + rows.axis
    split = (*shape[:axis], shape[axis] // rows.period, rows.period, *shape[axis + 1 :])
    window = Window.along(split, axis + 1, rows.start, rows.length)
    return F(window, x.reshape(split)).reshape(rows.shape_in(shape))
