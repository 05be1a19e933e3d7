"""Operators that a Plan performs by changing strides, without moving anything."""

from remx.core.layout import Strides, reshaped_strides
from remx.core.types import Shape
from remx.graph.op import Op
from remx.ops.primitives import BroadcastTo, Transpose
from remx.ops.slicing import Window


def is_view(op: Op) -> bool:
    return op.view or isinstance(op, Transpose | BroadcastTo | Window)


def viewed(op: Op, shape: Shape, strides: Strides, new_shape: Shape) -> tuple[int, Strides] | None:
    """The result's offset and strides in its input's memory, or None if that must be copied first."""
    offset = 0
    if isinstance(op, Transpose):
        strides = tuple(strides[axis] for axis in op.order(len(shape)))
    elif isinstance(op, BroadcastTo):
        strides = (0,) * (len(new_shape) - len(shape)) + strides
    elif isinstance(op, Window):
        offset = sum(start * stride for start, stride in zip(op.starts, strides))
        strides = tuple(step * stride for step, stride in zip(op.steps, strides))
    elif (reshaped := reshaped_strides(shape, strides, new_shape)) is not None:
        strides = reshaped
    else:
        return None
    return offset, tuple(0 if dim == 1 else stride for dim, stride in zip(new_shape, strides))
