"""Reading and writing at positions."""

from typing import Any, Literal

from remx.core.dtypes import int64, is_floating
from remx.core.sizes.symbols import computed
from remx.core.types import normalize_axis
from remx.formats.onnx.from_onnx.shapes import diagonals
from remx.formats.onnx.from_onnx.slices import sliced
from remx.formats.onnx.importing.converters import Known, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import ScatterReduce
from remx.formats.onnx.importing.traced import Traced, is_open, is_same
from remx.ops.primitives.linear import Adjoint
from remx.ops.tensor.indexing import GatherNd
from remx.ops.tensor.reshaping import with_axis

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]
_UFUNCS = {"mul": "multiply", "max": "maximum", "min": "minimum"}


@converts("Gather")
def _gather(G: Folder, data: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    if indices.ndim:
        return G.take(data, indices, axis=axis, mode="raise")
    if indices.is_constant and data.value is None:  # a view, and no copy
        index = indices.value.item()
        part = G.slice_axis(data, axis=axis, begin=index, end=index + 1 or None)
    else:
        part = G.take(data, indices.reshape((1,)), axis=axis, mode="raise")
    return G.squeeze(part, axis=axis)


def _grid(G: Folder, like: Any, axis: int) -> Any:
    """Each element's position along an axis."""
    line = G._contrib_arange_like(like, axis=axis)
    return line.reshape((like.shape[axis], *[1] * (like.ndim - 1 - axis))).broadcast_to(like.shape)


def _along(G: Folder, indices: Traced, axis: int) -> Traced:
    """The coordinates of positions along an axis, as gather_nd takes them."""
    axis = normalize_axis(axis, indices.ndim)
    return G.stack(*[indices if i == axis else _grid(G, indices, i) for i in range(indices.ndim)])


def _coordinates_first(indices: Any) -> Any:
    return indices.transpose([indices.ndim - 1, *range(indices.ndim - 1)])


@converts("GatherElements")
def _gather_elements(G: Folder, data: Traced, indices: Traced, *, axis: int = 0) -> Traced:
    return G.gather_nd(data, _along(G, indices, axis))


@converts("GatherND")
def _gather_nd(G: Folder, data: Traced, indices: Traced, *, batch_dims: int = 0) -> Traced:
    if batch_dims:
        first = G.constant(0, (*indices.shape[:-1], 1), indices.dtype)
        indices = G.Concat(*[_grid(G, first, i) for i in range(batch_dims)], indices, dim=-1)
    if is_same(indices.shape[-1], 0):
        return data.broadcast_to(indices.shape[:-1] + data.shape)
    return G.gather_nd(data, _coordinates_first(indices))


def scattered(G: Folder, data: Any, coordinates: Any, updates: Any, reduction: str = "none") -> Any:
    if reduction == "none":
        return G._scatter_set_nd(data, updates, coordinates, shape=data.shape)
    if reduction == "add":
        return data + G(Adjoint(op=GatherNd(), shape=data.shape), updates, coordinates)
    if reduction == "mean":
        total = scattered(G, data, coordinates, updates, "add")
        count = scattered(G, G.ones_like(data), coordinates, G.ones_like(updates), "add")
        return (total if is_floating(data.dtype) else total - G.broadcast_mod(total, count)) / count
    return G(ScatterReduce(ufunc=_UFUNCS[reduction]), data, updates, coordinates)


@converts("ScatterElements", "Scatter")
def _scatter_elements(
    G: Folder,
    data: Traced,
    indices: Traced,
    updates: Traced,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> Traced:
    return scattered(G, data, _along(G, indices, axis), updates, reduction)


@converts("ScatterND")
def _scatter_nd(
    G: Folder, data: Traced, indices: Traced, updates: Traced, *, reduction: Reduction = "none"
) -> Traced:
    return scattered(G, data, _coordinates_first(indices), updates, reduction)


@converts("TensorScatter")
def _write_to_cache(
    G: Folder,
    cache: Traced,
    update: Traced,
    starts: Traced | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Traced:
    axis = normalize_axis(axis, cache.ndim)
    positions = _grid(G, G.constant(0, update.shape[: axis + 1], int64), axis)
    if starts is not None:
        positions = positions + starts.along(0, axis + 1)
    if mode == "circular":
        positions = G.broadcast_mod(positions, G.constant(cache.shape[axis], (), int64))
    return scattered(G, cache, _along(G, positions, axis), update)


@converts("OneHot")
def _one_hot(G: Folder, indices: Traced, depth: Known, values: Traced, *, axis: int = -1) -> Traced:
    axis, count = normalize_axis(axis, indices.ndim + 1), depth.item()
    count = computed(int, count) if is_floating(G.input_dtypes[1]) and not is_open(count) else count
    chosen = indices.astype(int64).reshape(with_axis(indices.shape, axis, 1))
    chosen = G._select(chosen < 0, chosen + G.constant(count, (), int64), chosen)
    hits = chosen.equals(G._iota(length=count, dtype=int64).along(axis, chosen.ndim))
    return G._select(hits, sliced(G, values, 0, 1, 2), sliced(G, values, 0, 0, 1))


@converts("ReverseSequence")
def _reverse_sequence(
    G: Folder,
    data: Traced,
    lengths: Traced,
    *,
    batch_axis: Literal[0, 1] = 1,
    time_axis: Literal[0, 1] = 0,
) -> Traced:
    time_first = G.swapaxes(data, dim1=0, dim2=time_axis)
    turned = G.SequenceReverse(time_first, lengths, use_sequence_length=True)
    return G.swapaxes(turned, dim1=0, dim2=time_axis)


@converts("Trilu")
def _triangle(G: Folder, data: Traced, k: Any = None, *, upper: int = 1) -> Any:
    offsets, edge = diagonals(G, data), 0 if k is None else k.reshape(())
    return data.unless(offsets < edge if upper else offsets > edge)
