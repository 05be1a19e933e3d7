"""The stable order of numbers, in which NaN is the greatest."""

import numpy as np

from remx.core.dtypes import DType, float32, int32, int64
from remx.ops.primitives import direct

# Below this many elements, a kernel or packed keys cost more than they save; as do the latter for
# lines of under this length.
_MANY, _SHORT = 512, 8
NAN_RANK = 0x7FC00000


def stable_order(lines: np.ndarray, ascending: bool = True) -> np.ndarray:
    """The positions that sort the last axis. Equal elements keep their order, either way."""
    if lines.dtype == float32 and (order := _by_kernel(lines, ascending, True)) is not None:
        return order
    length = lines.shape[-1]
    if lines.dtype == float32 and lines.size >= _MANY and _SHORT <= length <= 2**32:
        return _by_packed_keys(lines, ascending)
    if ascending:
        return lines.argsort(-1, kind="stable")
    return length - 1 - lines[..., ::-1].argsort(-1, kind="stable")[..., ::-1]


def sorted_lines(lines: np.ndarray, ascending: bool) -> np.ndarray:
    if lines.dtype == float32 and (found := _by_kernel(lines, ascending, False)) is not None:
        return found
    return np.sort(lines) if ascending else np.sort(lines)[..., ::-1]


def _by_kernel(lines: np.ndarray, ascending: bool, as_order: bool) -> np.ndarray | None:
    return direct.kernels().sort(lines, ascending, as_order) if lines.size >= _MANY else None


def _by_packed_keys(lines: np.ndarray, ascending: bool) -> np.ndarray:
    bits = lines.view(np.int32)
    signs = bits >> 31
    ranks = (bits & 0x7FFFFFFF ^ signs) - signs  # -0.0 ranks with 0.0
    ranks[np.isnan(lines)] = NAN_RANK
    keys = _sorted_keys(ranks if ascending else -ranks, 32, int64)
    keys &= 0xFFFFFFFF
    return keys


def _sorted_keys(ranks: np.ndarray, shift: int, dtype: DType) -> np.ndarray:
    """Integers that hold the rank above the position sort many times faster than a stable sort."""
    keys = np.left_shift(ranks, shift, dtype=dtype, order="C", casting="unsafe")
    keys |= np.arange(ranks.shape[-1], dtype=dtype)
    keys.sort()
    return keys


def grouped(labels: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For integers from 0 to below `limit`: the distinct ones, the stable order of all, and where
    in that each group starts and the last ends."""
    shift = len(labels).bit_length()
    if limit <= 2**31 and (order := _by_kernel(labels.astype(int32), True, True)) is not None:
        ordered = labels[order]
    elif limit << shift <= 2**63:
        keys = _sorted_keys(labels, shift, int32 if limit << shift <= 2**31 else int64)
        ordered, order = keys >> shift, (keys & (1 << shift) - 1).astype(int64, copy=False)
    else:
        ordered = labels[order := stable_order(labels)]
    is_start = np.ones(len(labels) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:-1])
    (starts,) = is_start.nonzero()
    return ordered[starts[:-1]].astype(int64, copy=False), order, starts


def first_match(values: np.ndarray, maxima: np.ndarray) -> np.ndarray:
    """argmax along the first axis, given the maxima; NumPy's own is slow along that axis."""
    last = len(values) - 1
    ranks = np.arange(last, -1, -1).astype(np.min_scalar_type(last))
    found = (values == maxima) | (values != values)
    return last - (found * ranks.reshape(-1, *[1] * maxima.ndim)).max(0)


def first_maxima(values: np.ndarray, axis: int) -> np.ndarray:
    """`argmax`, also quick for the classes of each pixel."""
    if values.size < _MANY or values.strides[axis] == values.itemsize:
        return values.argmax(axis)
    return first_match(np.moveaxis(values, axis, 0), values.max(axis))
