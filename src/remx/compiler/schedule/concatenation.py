"""Lets the parts of a concatenation be written straight into its result."""

from remx.compiler.plan.steps import Buffer, Place
from remx.core.layout import channels_last, is_single, row_major
from remx.core.types import normalize_axis
from remx.graph.ir import Graph, Node, Value
from remx.ops.tensor.joining import Concat


def part_places(node: Node, whole: Place) -> list[Place]:
    """Where each input of a Concat lies in its result."""
    assert isinstance(node.op, Concat)
    axis, offset, places = normalize_axis(node.op.dim, len(whole.layout)), whole.offset, []
    for value in node.inputs:
        strides = tuple(
            0 if is_single(n) else step for n, step in zip(value.type.shape, whole.layout)
        )
        places.append(Place(whole.buffer, offset, value.type, strides))
        offset += value.type.shape[axis] * whole.layout[axis] * value.type.dtype.itemsize
    return places


def reserve_places(graph: Graph, prefers_channels_last: bool) -> dict[Value, Place]:
    """A place for each Concat's result, and in it for those inputs that have none elsewhere."""
    reserved: dict[Value, Place] = {}
    # Backwards, so that a chain of concatenations, as in DenseNet, grows within the last one.
    for node in reversed(graph.nodes):
        if isinstance(node.op, Concat) and node.outputs[0].type.size:
            result = node.outputs[0]
            if result not in reserved:
                layout = channels_last if prefers_channels_last else row_major
                strides = layout(result.type.shape)
                reserved[result] = Place(Buffer(result.type.nbytes), 0, result.type, strides)
            for value, place in zip(node.inputs, part_places(node, reserved[result])):
                producer = graph.producers.get(value)
                if producer is not None and not producer.op.strided and value.type.size:
                    reserved.setdefault(value, place)
    return reserved
