"""Slices, and reading at positions."""

from typing import Any

import numpy as np

from remx.formats.onnx.from_onnx.shapes import unsqueeze
from remx.formats.onnx.importer import (
    Importer,
    Traced,
    constant,
    converts,
    expect,
    fixed,
    in_trials,
    is_steady,
)

# Exporters spell "to the end" as the greatest int32 or int64.
_FAR = 2**31 - 1


@converts("Slice")
def _slice(
    G: Importer, data: Traced, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Traced:
    firsts, lasts = (list(zip(*in_trials(x, "a bound"))) for x in (starts, ends))
    axes = range(len(firsts)) if axes is None else fixed(axes, "axes").tolist()
    steps = [1] * len(firsts) if steps is None else fixed(steps, "steps").tolist()
    for given, first, last, step in zip(axes, firsts, lasts, steps):
        axis = given % data.ndim
        begin, end = (_relative(bound, data.sizes(axis)) for bound in (first, last))
        if not is_steady(end):
            expect(steps=(step, 1))
            data, end = _leading(G, data, axis, last), [_FAR]
            begin = _relative(first, data.sizes(axis))
        if not is_steady(begin):
            expect(steps=(step, 1), ends=(min(end[0], _FAR), _FAR))
            rest = [len(range(size)[start:]) for size, start in zip(data.sizes(axis), first)]
            data = G.reverse(_leading(G, G.reverse(data, axis=axis), axis, rest), axis=axis)
            continue
        # A far start is open only on the side that the steps lead away from; else nothing is taken.
        is_open = begin[0] <= -_FAR if step > 0 else begin[0] >= _FAR
        start = None if is_open else max(-_FAR, min(begin[0], _FAR))
        stop = end[0] if abs(end[0]) < _FAR else None
        whole = [None] * axis
        data = G.slice(data, begin=[*whole, start], end=[*whole, stop], step=[*whole, step])
    return data


def _relative(bounds: Any, sizes: Any) -> Any:
    """A dynamic bound as a fixed distance from the end, if it is one."""
    distances = [bound - size for bound, size in zip(bounds, sizes)]
    if is_steady(bounds) or not is_steady(distances):
        return bounds
    return [distances[0] if distances[0] < 0 else _FAR]


def _leading(G: Importer, data: Traced, axis: int, ends: Any) -> Traced:
    lengths = tuple(len(range(size)[:end]) for size, end in zip(data.sizes(axis), ends))
    return G.slice_like(data, unsqueeze(G, G.ruler(lengths), range(axis)), axes=[axis])


@converts("Gather")
def _gather(G: Importer, data: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    if indices.ndim:
        return G.take(data, indices, axis=axis, mode="raise")
    return G.squeeze(G.take(data, unsqueeze(G, indices, [0]), axis=axis, mode="raise"), axis=axis)


def _grid(G: Importer, like: Traced, axis: int) -> Traced:
    """Each element's position along an axis."""
    line = G._contrib_arange_like(like, axis=axis)
    return G.broadcast(unsqueeze(G, line, range(1, like.ndim - axis)), like.shapes)


@converts("GatherElements")
def _gather_elements(G: Importer, data: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    coordinates = [_grid(G, indices, i) for i in range(indices.ndim)]
    coordinates[axis] = indices
    return G.gather_nd(data, G.stack(*coordinates))


@converts("GatherND")
def _gather_nd(G: Importer, data: Traced, indices: Traced, *, batch_dims: int = 0) -> Traced:
    if indices.ndim == 1:
        return G.squeeze(_gather_nd(G, data, unsqueeze(G, indices, [0])), axis=0)
    first = G.slice_axis(indices, axis=-1, begin=0, end=1)
    joined = G.Concat(*[_grid(G, first, i) for i in range(batch_dims)], indices, dim=-1)
    return G.gather_nd(data, G.transpose(joined, axes=[indices.ndim - 1, *range(indices.ndim - 1)]))


@converts("ReverseSequence")
def _reverse_sequence(
    G: Importer, data: Traced, lengths: Traced, *, batch_axis: int = 1, time_axis: int = 0
) -> Traced:
    expect(batch_axis=(batch_axis, 1 - time_axis))
    time_first = G.swapaxes(data, dim1=0, dim2=time_axis)
    turned = G.SequenceReverse(time_first, lengths, use_sequence_length=True)
    return G.swapaxes(turned, dim1=0, dim2=time_axis)


@converts("Trilu")
def _triangle(G: Importer, data: Traced, k: Any = None, *, upper: int = 1) -> Traced:
    whole = G.cast(data, np.int64)
    offsets = G.elemwise_sub(*[_grid(G, whole, data.ndim - i) for i in (1, 2)])
    compare = G.broadcast_greater_equal if upper else G.broadcast_lesser_equal
    return G.where(compare(offsets, k or constant(0, np.int64)), data, G.zeros_like(data))
