"""Operators that a Plan performs by changing strides, without moving anything."""

from collections.abc import Mapping

from remx.core.layout import Strides, is_single, reshaped_strides, row_major
from remx.core.sizes.symbols import Size
from remx.core.types import Shape
from remx.graph.ir import Graph, Value
from remx.graph.op import Op
from remx.ops.primitives.basic import Transpose


def viewed(op: Op, shape: Shape, strides: Strides, new_shape: Shape) -> tuple[int, Strides] | None:
    """The result's offset and strides in its input's memory, or None if that must be copied first."""
    if (found := op.restrided(shape, strides, new_shape)) is None:
        return None
    offset, strides = found
    return offset, tuple([0 if is_single(n) else step for n, step in zip(new_shape, strides)])


def may_leave_gaps(shape: Shape, new_shape: Shape) -> bool:
    """Whether a crop cuts an inner axis at some sizes and not at others, as after upsampling."""
    pairs = zip(shape[1:], new_shape[1:])
    return any(type(old) is type(new) is type(old - new) is Size for old, new in pairs)


def hints_through_views(graph: Graph, given: Mapping[Value, Strides]) -> dict[Value, Strides]:
    """Adds the strides with which values could be written so that later views need no copy."""
    hints = dict(given)
    for node in reversed(graph.nodes):
        if not (node.op.view or isinstance(node.op, Transpose)) or not node.outputs[0].type.size:
            continue
        source, result = node.inputs[0], node.outputs[0]
        hint, producer = hints.get(result), graph.producers.get(source)
        if hint is None and node.op.view and producer and isinstance(producer.op, Transpose):
            hint = row_major(result.type.shape)  # as when attention's heads are joined
        if hint is None or graph.only_consumer(source) is None:
            continue
        if isinstance(node.op, Transpose):
            hints[source] = tuple(hint[axis] for axis in node.op.inverse(len(hint)))
        elif (strides := reshaped_strides(result.type.shape, hint, source.type.shape)) is not None:
            hints[source] = strides
        else:
            hints[source] = row_major(source.type.shape)
    return hints
