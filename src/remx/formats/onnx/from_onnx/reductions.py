"""Reductions, running sums and sorting."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from remx.core.dtypes import bool_, float32, float64, int64, is_floating, working_dtype
from remx.core.types import normalize_axis
from remx.formats.onnx.from_onnx.slices import padded, sliced
from remx.formats.onnx.importing.converters import Known, Numbers, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced
from remx.ops.tensor.reshaping import with_dim


def _extreme(name: str, G: Folder, data: Any, **options: Any) -> Any:
    if any(data.shape[axis] == 0 for axis in options["axis"]):
        empty = G.sum(data, **options)
        return G.constant(limits(data.dtype)[name == "min"], empty.shape, data.dtype)
    return getattr(G, name)(data, **options)


def limits(dtype: np.dtype) -> tuple[Any, Any]:
    if is_floating(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype == bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _in_floats(function: Callable[..., Any], data: Any) -> Any:
    wide = working_dtype(data.dtype) if is_floating(data.dtype) else float64
    return function(data.astype(wide)).astype(data.dtype)


def _log_sum_exp(G: Folder, data: Any, axis: Any, keepdims: bool) -> Any:
    top = G.BlockGrad(_extreme("max", G, data, axis=axis, keepdims=True))
    top = top.unless(G.abs(top).equals(math.inf))
    result = G.log(G.sum(G.exp(data - top), axis=axis, keepdims=True)) + top
    return result if keepdims else G.squeeze(result, axis=axis)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": lambda G, x, **over: G.sum(x, **over),
    "Mean": lambda G, x, **over: G.mean(x, **over),
    "Prod": lambda G, x, **over: G.prod(x, **over),
    "Max": functools.partial(_extreme, "max"),
    "Min": functools.partial(_extreme, "min"),
    "L1": lambda G, x, **over: G.sum(G.abs(x), **over),
    "L2": lambda G, x, **over: _in_floats(lambda y: G.norm(y, **over), x),
    "SumSquare": lambda G, x, **over: G.sum(G.square(x), **over),
    "LogSum": lambda G, x, **over: _in_floats(lambda y: G.log(G.sum(y, **over)), x),
    "LogSumExp": lambda G, x, **over: _in_floats(lambda y: _log_sum_exp(G, y, **over), x),
}


def _reduce(
    kind: str,
    G: Folder,
    data: Traced,
    axes: Numbers = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Traced:
    axes = [] if axes is None else axes.ravel().tolist()
    if not axes and (noop_with_empty_axes or not data.ndim):  # each element is reduced alone
        lines = G.expand_dims(data, axis=-1) if data.ndim else data.reshape((1,))
        return _REDUCTIONS[kind](G, lines, axis=[-1], keepdims=False)
    axes = axes or list(range(data.ndim))
    return _REDUCTIONS[kind](G, data, axis=axes, keepdims=bool(keepdims))


def _position(
    name: str,
    G: Folder,
    data: Traced,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Any:
    size, lines = data.shape[axis], G.reverse(data, axis=axis) if select_last_index else data
    if size > 2**24:  # more positions than a float32 result can tell apart
        found = getattr(G, f"_npi_{name}")(lines, axis=axis, keepdims=bool(keepdims))
    else:
        wide = lines.astype(float32) if data.dtype.itemsize < 4 else lines
        found = getattr(G, name)(wide, axis=axis, keepdims=bool(keepdims)).astype(int64)
    return G.constant(size - 1, (), int64) - found if select_last_index else found


for _kind in _REDUCTIONS:
    converts(f"Reduce{_kind}")(functools.partial(_reduce, _kind))
for _kind in ("ArgMax", "ArgMin"):
    converts(_kind)(functools.partial(_position, _kind.lower()))


def _delayed(G: Folder, data: Any, axis: int, steps: int, fill: int) -> Any:
    widths = with_dim((0,) * data.ndim, axis, steps)
    return sliced(G, padded(G, data, widths, (0,) * data.ndim, fill), axis, None, -steps)


def _running(
    neutral: int, G: Folder, data: Any, axis: Numbers, *, exclusive: int = 0, reverse: int = 0
) -> Traced:
    axis = normalize_axis(axis.item(), data.ndim)
    data = G.reverse(data, axis=axis) if reverse else data
    data = _delayed(G, data, axis, 1, neutral) if exclusive else data
    if neutral:  # each round doubles the number of factors in a result
        reach = 1
        while reach < data.shape[axis]:
            data, reach = data * _delayed(G, data, axis, reach, 1), 2 * reach
    else:
        data = G.cumsum(data, axis=axis, dtype=data.dtype)
    return G.reverse(data, axis=axis) if reverse else data


converts("CumSum")(functools.partial(_running, 0))
converts("CumProd")(functools.partial(_running, 1))


@converts("TopK")
def _topk(
    G: Folder, data: Traced, k: Known, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Traced]:
    # Without `sorted`, any order will do.
    count = k.item()
    is_all = count is data.shape[axis]  # which `topk` spells as 0
    if not is_all and count == 0:
        return [sliced(G, x, axis, 0, 0) for x in (data, data.astype(int64))]
    options = {"ret_typ": "both", "is_ascend": not largest, "dtype": "int64"}
    return G.topk(data, axis=axis, k=0 if is_all else count, **options)
