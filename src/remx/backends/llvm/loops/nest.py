"""Arranges a Loop for memory: the order of its axes, which of them merge, and the layouts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from remx.backends.interface import Slot
from remx.core.layout import Strides, axis_order, dense_strides, has_short_rows, is_single
from remx.core.sizes.symbols import hashable, matches, typical
from remx.core.types import Shape
from remx.ops.primitives.fused import Loop
from remx.ops.tensor.reduce import Reduction, reduced_shape

_LONG_ROW = 32


class Dimension(NamedTuple):
    length: int
    reduced: bool
    # One for each input, then for each output.
    strides: tuple[int, ...]


class Nest(NamedTuple):
    input_layouts: list[Strides]
    output_layouts: list[Strides]
    # From the outermost. Along the last, every operand's stride is 0 or 1.
    dimensions: list[Dimension]


def _aligned(strides: Strides, rank: int) -> Strides:
    return (0,) * (rank - len(strides)) + strides


def _steps_by_one(strides: Strides, axis: int) -> bool:
    return strides[axis] in (0, 1)


def _choose_order(loop: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> list[int]:
    """The order of the axes longer than 1 that makes the fewest bytes change their layout."""
    rank = len(loop.space)
    long_axes = [axis for axis, length in enumerate(loop.space) if length and not is_single(length)]
    given = [(_aligned(slot.strides, rank), typical(slot.type.size)) for slot in inputs]
    wished = [
        (slot.strides, typical(slot.type.size)) for slot in outputs if slot.type.shape == loop.space
    ]
    whole = [strides for strides, _ in given + wished if all(strides[a] for a in long_axes)]
    candidates = [[a for a in axis_order(strides) if a in long_axes] for strides in whole]
    candidates.append(long_axes)
    if feeds_on_reductions(loop):
        candidates = [[a for a in order if a != rank - 1] + [rank - 1] for order in candidates]

    def cost(order: list[int]) -> float:
        converted = sum(size for s, size in given if order and not _steps_by_one(s, order[-1]))
        return converted + sum(size for s, size in wished if order and s[order[-1]] != 1) / 2

    return min(candidates, key=cost)


def feeds_on_reductions(loop: Loop) -> bool:
    """Whether it goes on to compute with one value for each row, as softmax does."""
    body = loop.body
    results = (v for node in body.nodes if isinstance(node.op, Reduction) for v in node.outputs)
    row_shape = (*loop.space[:-1], 1)
    return any(body.consumers[value] for value in results) or any(
        not isinstance(node.op, Reduction) and node.outputs[0].type.shape == row_shape != loop.space
        for node in body.nodes
    )


def _dense_in(order: Sequence[int], shape: Shape) -> Strides:
    return dense_strides(shape, [a for a in range(len(shape)) if a not in order] + list(order))


def in_own_order(loop: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Nest:
    return _in_order(_choose_order(loop, inputs, outputs), loop, inputs, outputs)


def arrange(loop: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]) -> Nest:
    order = _choose_order(loop, inputs, outputs)
    nest = _in_order(order, loop, inputs, outputs)
    lengths = tuple(dimension.length for dimension in nest.dimensions)
    if not loop.body.nodes or not has_short_rows(lengths) or feeds_on_reductions(loop):
        return nest
    # Such rows would leave most lanes idle, and are quick to pick apart and to interleave again.
    across = _in_order([order[-1], *order[:-1]], loop, inputs, outputs)
    return across if typical(across.dimensions[-1].length) >= _LONG_ROW else nest


def _in_order(
    order: Sequence[int], loop: Loop, inputs: Sequence[Slot], outputs: Sequence[Slot]
) -> Nest:
    space, rank = loop.space, len(loop.space)
    aligned, input_layouts, output_layouts = [], [], []
    for slot in inputs:
        strides = _aligned(slot.strides, rank)
        if order and not _steps_by_one(strides, order[-1]):
            strides = _dense_in(order, (1,) * (rank - len(slot.strides)) + slot.type.shape)
        aligned.append(strides)
        input_layouts.append(strides[rank - len(slot.strides) :])
    for slot in outputs:
        if slot.type.shape == space:
            suits = not order or slot.strides[order[-1]] == 1
            strides = layout = slot.strides if suits else _dense_in(order, space)
        else:
            with_all_axes = reduced_shape(space, loop.axes, keepdims=True)
            strides = layout = _dense_in(order, with_all_axes)
            if len(slot.strides) != rank or slot.type.shape != with_all_axes:
                kept = tuple(s for axis, s in enumerate(strides) if axis not in loop.axes)
                layout = kept if len(kept) == len(slot.strides) else (0,)
        aligned.append(strides)
        output_layouts.append(layout)
    dimensions = [Dimension(space[a], a in loop.axes, tuple(s[a] for s in aligned)) for a in order]
    return Nest(input_layouts, output_layouts, _merged(dimensions, len(aligned)))


def _continues(outer: Dimension, inner: Dimension) -> bool:
    ends = tuple([stride * inner.length for stride in inner.strides])
    # Joining long rows gains too little for a guard, which other sizes would fail.
    alike = hashable if typical(inner.length) >= _LONG_ROW else tuple
    return outer.reduced == inner.reduced and matches(alike(outer.strides), alike(ends))


def _merged(dimensions: Sequence[Dimension], operands: int) -> list[Dimension]:
    merged: list[Dimension] = []
    for inner in dimensions:
        outer = merged[-1] if merged else None
        if outer and _continues(outer, inner):
            merged[-1] = inner._replace(length=outer.length * inner.length)
        else:
            merged.append(inner)
    return merged or [Dimension(1, False, (0,) * operands)]


def volume(dimensions: Sequence[Dimension]) -> int:
    return math.prod(dimension.length for dimension in dimensions)
