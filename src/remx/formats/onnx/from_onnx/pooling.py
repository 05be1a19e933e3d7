"""Pooling."""

import functools
import math
from collections.abc import Callable
from typing import Any

from remx.core.dtypes import int64, working_dtype
from remx.formats.onnx.from_onnx.convolution import AutoPad, padding, spans_of
from remx.formats.onnx.from_onnx.indexing import scattered
from remx.formats.onnx.from_onnx.reductions import limits
from remx.formats.onnx.from_onnx.slices import padded, sliced
from remx.formats.onnx.importing.converters import Known, converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced


class _Windows:
    def __init__(
        self,
        G: Folder,
        data: Traced,
        kernel: Any,
        dilations: Any,
        strides: Any,
        pads: Any,
        auto_pad: str,
        ceil_mode: int,
    ) -> None:
        ones = [1] * len(kernel)
        self.G, self.sizes, self.kernel = G, data.shape[2:], kernel
        self.dilations, self.strides = dilations or ones, strides or ones
        self.rounds_up = bool(ceil_mode) and auto_pad == "NOTSET"
        self.spans = spans_of(kernel, self.dilations)
        self.before, self.after = padding(self.sizes, self.spans, self.strides, pads, auto_pad)
        self.is_plain = self.dilations == ones and len(kernel) <= 3

    def _count(self, axis: int) -> Any:
        size, stride = self.sizes[axis] + self.before[axis], self.strides[axis]
        room = size + self.after[axis] - self.spans[axis]
        # ONNX drops a last window that starts beyond the input.
        return (
            min(-(-room // stride), (size - 1) // stride) + 1
            if self.rounds_up
            else room // stride + 1
        )

    def taps(self, data: Any, fill: float) -> list[Any]:
        """For each position in the kernel, what the windows have there."""
        counts = list(map(self._count, range(len(self.kernel))))
        data = padded(self.G, data, self.before, self.after, fill)
        ends = zip(counts, self.strides, self.spans, data.shape[2:])
        extra = [max((count - 1) * stride + span - size, 0) for count, stride, span, size in ends]
        parts = [padded(self.G, data, [0] * len(extra), extra, fill)]
        for axis, (count, stride, step, span) in enumerate(
            zip(counts, self.strides, self.dilations, self.spans), 2
        ):
            reach = (count - 1) * stride + 1
            starts = range(0, span, step)
            parts = [sliced(self.G, x, axis, i, i + reach, stride) for x in parts for i in starts]
        return parts

    def pooled(self, data: Any, pool_type: str, counts_pads: bool = False) -> Any:
        G, fill = self.G, limits(data.dtype)[0] if pool_type == "max" else 0
        if not self.is_plain:
            merge = G.broadcast_maximum if pool_type == "max" else G.broadcast_add
            result = functools.reduce(merge, self.taps(data, fill))
            if pool_type == "avg":
                result /= functools.reduce(merge, self.taps(G.ones_like(data), counts_pads))
            return result
        options = {"kernel": self.kernel, "stride": self.strides, "pool_type": pool_type}
        options["pooling_convention"] = "full" if self.rounds_up else "valid"
        if self.before == self.after and all(type(width) is int for width in self.before):
            result = G.Pooling(data, pad=self.before, count_include_pad=counts_pads, **options)
        else:
            result = G.Pooling(padded(G, data, self.before, self.after, fill), **options)
            if pool_type == "avg" and not counts_pads:
                result /= G.Pooling(
                    padded(G, G.ones_like(data), self.before, self.after), **options
                )
        for axis, (end, stride, span) in enumerate(zip(self.after, self.strides, self.spans)):
            if self.rounds_up and end + stride > span:  # or no window can start so late
                result = sliced(G, result, axis + 2, 0, self._count(axis))
        return result

    def winners(self, data: Traced, best: Any, is_column_major: bool) -> Any:
        """Where in all the data each window first has its maximum."""
        G, spatial = self.G, range(2, data.ndim)
        order = (0, 1, *(reversed(spatial) if is_column_major else spatial))
        numbered = G._iota(length=data.size, dtype=int64).reshape([data.shape[i] for i in order])
        found = G.constant(-1, best.shape, int64)
        pairs = zip(self.taps(data, 0), self.taps(numbered.transpose(order), -1))
        for values, places in reversed(list(pairs)):
            is_best = (values.equals(best) >= values.equals(values)).astype(int64)
            found = G._select(is_best * (places >= 0), places, found)
        return found


def _lp(G: Folder, data: Traced, p: int, total: Callable[[Any], Any]) -> Any:
    sums = total(G.abs(data.astype(working_dtype(data.dtype))) ** p)
    return (sums.unless(sums.equals(0)) ** (1 / p)).astype(data.dtype)


def _pool(
    pool_type: str,
    G: Folder,
    data: Traced,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Any = None,
    p: int = 2,
    pads: Any = None,
    storage_order: int = 0,
    strides: Any = None,
) -> Any:
    windows = _Windows(G, data, kernel_shape, dilations, strides, pads, auto_pad, ceil_mode)
    if pool_type == "sum":
        return _lp(G, data, p, lambda x: windows.pooled(x, "sum"))
    result = windows.pooled(data, pool_type, bool(count_include_pad))
    return (
        [result, windows.winners(data, result, bool(storage_order))]
        if G.output_count > 1
        else result
    )


def _global_pool(pool_type: str, G: Folder, data: Traced, *, p: int = 2) -> Traced:
    def pooled(x: Traced) -> Traced:
        if not 3 <= x.ndim <= 5:
            reduce = getattr(G, "mean" if pool_type == "avg" else pool_type)
            return reduce(x, axis=list(range(2, x.ndim)), keepdims=True) if x.ndim > 2 else x
        return G.Pooling(x, kernel=[1] * (x.ndim - 2), global_pool=True, pool_type=pool_type)

    return _lp(G, data, p, pooled) if pool_type == "sum" else pooled(data)


for _kind, _type in (("Max", "max"), ("Average", "avg"), ("Lp", "sum")):
    converts(f"{_kind}Pool")(functools.partial(_pool, _type))
    converts(f"Global{_kind}Pool")(functools.partial(_global_pool, _type))


@converts("MaxUnpool")
def _unpool(
    G: Folder,
    data: Traced,
    places: Traced,
    output_shape: Known = None,
    *,
    kernel_shape: list[int],
    pads: Any = None,
    strides: Any = None,
) -> Traced:
    before, after = padding((), kernel_shape, (), pads, "NOTSET")
    geometry = zip(data.shape[2:], strides or [1] * len(before), kernel_shape, before, after)
    shape = [*data.shape[:2], *[(n - 1) * stride + k - a - b for n, stride, k, a, b in geometry]]
    shape = shape if output_shape is None else output_shape.tolist()
    blank = G.constant(0, (math.prod(shape),), data.dtype)
    return scattered(G, blank, G.expand_dims(places, axis=0), data).reshape(shape)
