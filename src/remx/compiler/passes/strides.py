"""Moves a 1x1 convolution's stride to the layers before it, which then make only the pixels it reads.

The last block of each stage of the original ResNet is read by nothing else.
"""

import operator
from collections.abc import Sequence

from remx.core.sizes.symbols import matches
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Operand
from remx.graph.ir import Graph, Node, Value
from remx.graph.rewrite import Rewriter, rewrite
from remx.ops.primitives.convolution import Conv
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.tensor.slicing import Window


def move_strides(graph: Graph) -> Graph:
    if not any(_skips_pixels(node, None) for node in graph.nodes):
        return graph
    # The values that are made only at these steps along their spatial axes.
    thinned: dict[Value, Ints] = {}
    for node in reversed(graph.nodes):
        result = node.outputs[0]
        if _can_thin(node) and result not in graph.output_set:
            asked = {_steps_read(x, result, thinned) for x in graph.consumers[result]}
            if len(asked) == 1 and (steps := asked.pop()):
                thinned[result] = steps

    def rule(F: Rewriter, node: Node) -> Sequence[Operand] | None:
        op, steps = node.op, thinned.get(node.outputs[0])
        if not isinstance(op, Conv):
            if steps is None:
                return None
            return F.all(
                op, *[F[v] if v in thinned else _sampled(F, F[v], steps) for v in node.inputs]
            )
        inputs, windows = [F[value] for value in node.inputs], op.windows
        if node.inputs[0] in thinned:
            sizes = inputs[0].shape[2:]
            windows = windows._replace(sizes=sizes, counts=sizes, strides=(1,) * len(sizes))
        elif steps is not None:
            strides = _times(windows.strides, steps)
            windows = windows._replace(counts=_counts(windows.counts, steps), strides=strides)
        else:
            return None
        return [F(op.replace(windows=windows), *inputs)]

    return rewrite(graph, rule) if thinned else graph


def _can_thin(node: Node) -> bool:
    if isinstance(node.op, Conv):
        return node.op.groups == 1  # the depthwise kernels take only small strides
    return isinstance(node.op, Elementwise) and len(node.outputs) == 1


def _steps_read(reader: Node, value: Value, thinned: dict[Value, Ints]) -> Ints | None:
    """None if it reads every pixel."""
    result = reader.outputs[0]
    if isinstance(reader.op, Elementwise):
        return thinned.get(result) if matches(value.type.shape, result.type.shape) else None
    return None if value in reader.inputs[1:] else _skips_pixels(reader, thinned.get(result))


def _skips_pixels(node: Node, steps: Ints | None) -> Ints | None:
    """The steps at which a 1x1 convolution reads its data, given those of its result."""
    if not isinstance(node.op, Conv) or max((windows := node.op.windows).kernel) > 1:
        return None
    strides = windows.strides if steps is None else _times(windows.strides, steps)
    # With a stride along only some axes, a 3x3 layer would gain less than it does by Winograd.
    if min(strides) == 1 or any(windows.before):
        return None
    return strides if matches(windows.counts, _counts(windows.sizes, windows.strides)) else None


def _times(strides: Ints, steps: Ints) -> Ints:
    return tuple(map(operator.mul, strides, steps))


def _counts(sizes: Shape, steps: Ints) -> Shape:
    return tuple([(size - 1) // step + 1 for size, step in zip(sizes, steps)])


def _sampled(F: Rewriter, x: Operand, steps: Ints) -> Operand:
    """`x` may lack leading axes, along which it is broadcast."""
    steps = (1, 1, *steps)[2 + len(steps) - x.ndim :]
    shape = _counts(x.shape, steps)
    return x if shape == x.shape else F(Window(starts=(0,) * x.ndim, steps=steps, shape=shape), x)
