"""Operators that make, measure, reshape, join and pad tensors."""

import itertools
import math
from typing import Any

import numpy as np

from remx.formats.onnx import Inexpressible
from remx.formats.onnx.importer import (
    Importer,
    Traced,
    constant,
    converts,
    expect,
    fixed,
    in_trials,
    is_steady,
    known,
)


@converts("Constant")
def _constant(G: Importer, **attributes: Any) -> Traced:
    ((form, value),) = attributes.items()
    expect(form=(form, "value", "value_int", "value_ints", "value_float", "value_floats"))
    return constant(value, None if form == "value" else np.int64 if "int" in form else np.float32)


@converts("Shape")
def _shape(G: Importer, data: Traced, *, start: int = 0, end: int | None = None) -> Traced:
    return known([np.array(shape[start:end], np.int64) for shape in data.shapes])


@converts("Size")
def _size(G: Importer, data: Traced) -> Traced:
    return known([np.int64(math.prod(shape)) for shape in data.shapes])


@converts("ConstantOfShape")
def _filled(G: Importer, shape: Traced, *, value: Any = None) -> Traced:
    return _expand(G, constant(np.float32(0) if value is None else value.reshape(())), shape)


@converts("Expand")
def _expand(G: Importer, data: Traced, shape: Traced) -> Traced:
    pairs = zip(data.shapes, in_trials(shape, "shape"))
    return G.broadcast(data, [np.broadcast_shapes(own, tuple(other)) for own, other in pairs])


@converts("Range")
def _range(G: Importer, start: Traced, limit: Traced, delta: Traced) -> Traced:
    first, step = fixed(start, "start").item(), fixed(delta, "delta").item()
    lengths = tuple(math.ceil((end - first) / step) for end in in_trials(limit, "limit"))
    return G._contrib_arange_like(G.cast(G.ruler(lengths), start.dtype), start=first, step=step)


@converts("Reshape")
def _reshape(G: Importer, data: Traced, shape: Any, *, allowzero: int = 0) -> Traced:
    shapes = []
    for own, codes in zip(data.shapes, in_trials(shape, "shape")):
        dims = [
            own[axis] if code == 0 and not allowzero else code for axis, code in enumerate(codes)
        ]
        shapes.append([math.prod(own) // -math.prod(dims) if dim == -1 else dim for dim in dims])
    return G.reshaped(data, shapes)


@converts("Flatten")
def _flatten(G: Importer, data: Traced, *, axis: int = 1) -> Traced:
    if axis == 1:
        return G.Flatten(data)
    return G.reshaped(data, [(math.prod(x[:axis]), math.prod(x[axis:])) for x in data.shapes])


@converts("Squeeze")
def squeeze(G: Importer, data: Traced, axes: Any = None) -> Traced:
    if axes is None:
        axes = [axis for axis in range(data.ndim) if max(data.sizes(axis)) == 1]
    axes = fixed(axes, "axes").ravel().tolist()
    return G.squeeze(data, axis=axes) if axes else data


@converts("Unsqueeze")
def unsqueeze(G: Importer, data: Traced, axes: Any) -> Traced:
    axes = fixed(axes, "axes").ravel().tolist()
    if not data.ndim:  # a symbol's scalar may have the shape (1,)
        return G.reshaped(data, [(1,) * len(axes) for _ in data.shapes])
    for axis in sorted([axis % (data.ndim + len(axes)) for axis in axes]):
        data = G.expand_dims(data, axis=axis)
    return data


@converts("Transpose")
def _transpose(G: Importer, data: Traced, *, perm: Any = ()) -> Traced:
    return G.transpose(data, axes=perm)


@converts("Concat")
def _concat(G: Importer, *parts: Traced, axis: int) -> Traced:
    return G.Concat(*[x for x in parts if any(x.sizes(axis))], dim=axis)


@converts("Split")
def _split(
    G: Importer, data: Traced, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Traced]:
    count, totals = num_outputs or G.output_count, data.sizes(axis)
    if split is None and not is_steady(totals):
        return G.SliceChannel(data, num_outputs=count, axis=axis) if count > 1 else [data]
    if split is None:
        split = [-(-totals[0] // count)] * count
    starts = list(itertools.accumulate(fixed(split, "split").tolist()[:-1], initial=0))
    return G._split_v2(data, indices=starts, axis=axis) if count > 1 else [data]


@converts("Tile")
def _tile(G: Importer, data: Traced, repeats: Traced) -> Traced:
    if repeats.is_constant:
        return G.tile(data, reps=fixed(repeats, "repeats").tolist())
    trials = [list(zip(*pair)) for pair in zip(in_trials(repeats, "repeats"), data.shapes)]
    spaced = unsqueeze(G, data, range(0, 2 * data.ndim, 2))
    wide = G.broadcast(spaced, [sum(pairs, ()) for pairs in trials])
    return G.reshaped(wide, [list(map(math.prod, pairs)) for pairs in trials])


@converts("Pad")
def pad(
    G: Importer,
    data: Traced,
    pads: Any,
    value: Any = None,
    axes: Any = None,
    *,
    mode: str = "constant",
) -> Traced:
    expect(mode=(mode, "constant", "edge", "reflect"))
    pads, widths = fixed(pads, "pads").tolist(), [(0, 0)] * data.ndim
    axes = range(data.ndim) if axes is None else fixed(axes, "axes").tolist()
    for axis, before, after in zip(axes, pads, pads[len(axes) :]):
        widths[axis] = max(before, 0), max(after, 0)
        if min(before, after) < 0:
            if mode != "constant":
                raise Inexpressible(f"remx has no equivalent of negative pads with mode={mode!r}")
            data = G.slice_axis(data, axis=axis, begin=max(-before, 0), end=min(after, 0) or None)
    fill = 0 if value is None else fixed(value, "constant_value").item()
    flat = sum(widths, ())
    return G.Pad(data, mode=mode, pad_width=flat, constant_value=fill) if any(flat) else data


@converts("DepthToSpace")
def _depth_to_space(G: Importer, data: Traced, *, blocksize: int, mode: str = "DCR") -> Traced:
    expect(mode=(mode, "DCR", "CRD"))
    if mode == "CRD":
        by_channel = G.Reshape(data, shape=(0, -4, -1, blocksize**2, -2))
        data = G.Reshape(G.swapaxes(by_channel, dim1=1, dim2=2), shape=(0, -3, -2))
    return G.depth_to_space(data, block_size=blocksize)


@converts("SpaceToDepth")
def _space_to_depth(G: Importer, data: Traced, *, blocksize: int) -> Traced:
    return G.space_to_depth(data, block_size=blocksize)
