"""A step in plain words and numbers, for reports."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from remx.compiler.plan.derived import Derived
from remx.compiler.plan.steps import KEPT, Input, Origin, Place, Step
from remx.core.layout import axis_order, channels_last, dense_strides, row_major
from remx.core.types import Shape, TensorType
from remx.diagnostics.layers import layers_of, operators_of
from remx.graph.ir import Node
from remx.ops.primitives.basic import Identity
from remx.ops.primitives.flops import flops_of
from remx.ops.primitives.fused import Loop

_AXES = {4: "NCHW", 5: "NCDHW"}


class Operand(NamedTuple):
    shape: Shape
    dtype: str
    layout: str
    # "input", "weight", "prepared" (folded or packed once), "kept" (by a forward pass) or "step".
    source: str
    # Equal for operands in the same memory.
    memory: Hashable


class Description(NamedTuple):
    # "product", "loop", "reorder", "numpy" or "other".
    kind: str
    kernel: str
    layers: list[str]
    operators: list[str]
    inputs: list[Operand]
    outputs: list[Operand]
    flops: int
    refusals: Sequence[str]


def _layout_name(place: Place) -> str:
    shape, strides = place.type.shape, place.layout
    if not isinstance(strides, tuple):
        return type(strides).__name__.lower()
    if any(stride == 0 and size > 1 for stride, size in zip(strides, shape)):
        return "broadcast"
    dense = dense_strides(shape, axis_order(strides))
    letters = _AXES.get(len(shape))
    if dense == row_major(shape):
        name = letters or "row-major"
    elif dense == channels_last(shape):
        name = f"N{letters[2:]}C" if letters else "channels-last"
    else:
        name = "transposed"
    return name if strides == dense else f"{name} slice"


def _operand(place: Place) -> Operand:
    region = place.buffer.region
    if isinstance(region, Input):
        source = "weight" if region.is_weight else "input"
    elif isinstance(region, Derived):
        source = "prepared"
    else:
        source = "kept" if region == KEPT and not place.buffer.nbytes else "step"
    type_ = place.type
    return Operand(type_.shape, type_.dtype.name, _layout_name(place), source, place.buffer)


def _kind(step: Step, flops: int) -> str:
    if isinstance(step.op, Identity):
        return "reorder"
    if step.kernel is None:
        return "numpy"
    return "product" if flops else "loop" if isinstance(step.op, Loop) else "other"


def _kernel(step: Step) -> str:
    backend, kind, *_ = step.kernel_name.split(":")
    if kind == "loop":  # the rest only repeats its operators
        return f"{backend}:copy" if isinstance(step.op, Identity) else f"{backend}:loop"
    return step.kernel_name.rstrip(":")


def describe_step(step: Step, origin: Origin | None) -> Description:
    inputs, outputs = list(map(_operand, step.inputs)), list(map(_operand, step.outputs))
    flops = flops_of(step.op, [x.shape for x in inputs], [x.shape for x in outputs])
    return Description(
        _kind(step, flops),
        _kernel(step),
        # A reorder merely bears the name of the node that was being scheduled.
        [] if isinstance(step.op, Identity) else layers_of(step, origin),
        [op.title() for op in operators_of(step.op)],
        inputs,
        outputs,
        flops,
        step.refusals,
    )


def describe_node(
    node: Node, inputs: Sequence[TensorType], outputs: Sequence[TensorType], reason: str
) -> Description:
    """For a node that runs outside any Plan."""
    given, made = (
        [
            Operand(t.shape, t.dtype.name, t.stype.replace("default", "dense"), "step", value)
            for value, t in zip(values, types)
        ]
        for values, types in ((node.inputs, inputs), (node.outputs, outputs))
    )
    flops = flops_of(node.op, [t.shape for t in inputs], [t.shape for t in outputs])
    title, layers = node.op.title(), [node.name] if node.name else []
    return Description("numpy", f"numpy:{title}", layers, [title], given, made, flops, [reason])
