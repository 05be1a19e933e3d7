"""Runs a graph on its NumPy kernels in float64, and bounds each element's error by its own terms."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fuzzing import time_loops
from fuzzing.bounds import MATH, Bounded, Precision, is_doubtful, precision_of, settled, spread
from fuzzing.sums import finite_part, product
from remx.core.dtypes import DType, float32, float64, is_floating
from remx.graph import ir
from remx.graph.builder import expansion
from remx.graph.evaluate import compute
from remx.graph.op import Op
from remx.ops.detection.bins import BinMaxima
from remx.ops.detection.region_pooling import RegionBins
from remx.ops.detection.suppression import Candidates, Survivors
from remx.ops.linalg.matrices import Triangle
from remx.ops.nn.losses import States
from remx.ops.primitives.alignment import Align
from remx.ops.primitives.basic import BroadcastTo, Cast, Constant, Transpose
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.primitives.linear import Adjoint
from remx.ops.primitives.matmul import MatMul, Product
from remx.ops.primitives.pooling import MaxPool, MaxPoolGradient, SumPool
from remx.ops.primitives.recurrence import Recur, RecurGradient
from remx.ops.primitives.resampling import Resample
from remx.ops.primitives.triangular import SolveTriangular
from remx.ops.tensor.counting import Histogram
from remx.ops.tensor.indexing import Embedding, Gather
from remx.ops.tensor.joining import Concat
from remx.ops.tensor.ordering import Order, Sort
from remx.ops.tensor.rearranging import Pad
from remx.ops.tensor.reduce import Max, Moments, Prod, Sum
from remx.ops.tensor.slicing import Window
from remx.ops.tensor.statistics import CumSum, Norm
from remx.ops.vision.bilinear import Interpolate, PointSlopes, Splat

Operands = Sequence[Bounded]
# Takes a node, the precision of its first result and its operands, and gives its results.
Rule = Callable[..., Any]

# The least float32 stands for minus infinity in a mask, and would count as an overflow.
_LOWEST = -1e30


def evaluate(graph: ir.Graph, inputs: Operands) -> list[Bounded]:
    values = dict(zip(graph.inputs, inputs))
    for node in graph.nodes:
        operands = [values[value] for value in node.inputs]
        values.update(zip(node.outputs, _results(node, operands)))
    return [values[value] for value in graph.outputs]


def _results(node: ir.Node, operands: Operands) -> list[Bounded]:
    op, types = node.op, [value.type for value in node.outputs]
    is_whole = not any(is_floating(value.type.dtype) for value in (*node.inputs, *node.outputs))
    is_empty = not all(value.type.size for value in node.inputs) and not isinstance(op, Concat)
    is_exact = all(x.is_exact for x in operands)
    if (is_whole and is_exact) or (is_empty and not op.heavy):
        found = _computed(node, None, *operands)
    else:
        found = _rule(type(op))(node, precision_of(types[0].dtype), *operands)
    results = []
    for x, (shape, dtype, _) in zip(found if isinstance(found, list) else [found], types):
        value = np.asarray(x.value, float64 if is_floating(dtype) else None)
        value = value if is_floating(dtype) else value.astype(dtype)
        error = 0.0 if x.is_exact else x.errors.reshape(shape)
        results.append(Bounded(value.reshape(shape), error))
    return results


def _kernel(op: Op) -> Callable[..., np.ndarray]:
    return lambda *arrays: np.asarray(compute(op, [np.asarray(x) for x in arrays])[0])


def _computed(node: ir.Node, _: Any, *operands: Bounded) -> list[Bounded]:
    return [Bounded(x) for x in compute(node.op, [x.value for x in operands])]


def _given(node: ir.Node, precision: Precision, *operands: Bounded) -> Bounded:
    """Constants and masks, which are in their own dtype already."""
    (x,) = _computed(node, precision, *operands)
    if not is_floating(x.value.dtype):
        return x
    value = x.value.astype(float64)
    return Bounded(np.where(value == np.finfo(float32).min, _LOWEST, value))


def _copied(node: ir.Node, precision: Precision, *operands: Bounded) -> Bounded:
    kernel, moved = _kernel(node.op), len(operands) if isinstance(node.op, Concat) else 1
    value = kernel(*[x.value for x in operands])
    if all(x.is_exact for x in operands[:moved]):
        return Bounded(value)
    errors = [x.errors if i < moved else x.value for i, x in enumerate(operands)]
    return Bounded(value, kernel(*errors))


def _looked_up(node: ir.Node, precision: Precision, words: Bounded, table: Bounded) -> Bounded:
    kernel = functools.partial(_kernel(node.op), words.value)
    return Bounded(kernel(table.value), 0.0 if table.is_exact else kernel(table.errors))


def _expanded(node: ir.Node, _: Any, *operands: Bounded) -> list[Bounded]:
    """The operator's own kernel gives the values, and its parts give the errors."""
    parts = evaluate(_expansion(node.op, tuple(x.type for x in node.inputs)), operands)
    own = _computed(node, None, *operands)
    return [Bounded(np.reshape(x.value, y.value.shape), y.error) for x, y in zip(own, parts)]


_expansion = functools.lru_cache(256)(expansion)


def _formula(node: ir.Node, precision: Precision, *operands: Bounded) -> Bounded:
    rounding = {id(x): x.rounding_to(precision) for x in operands}
    result = node.op.formula(MATH, *[rounding[id(x)] for x in operands])
    if node.op.title() == "_masked":  # which is 0 even beside a value that is not known
        result = MATH.where(rounding[id(operands[1])] == 0, 0, result)
    if node.op.title() == "broadcast_equal":
        result = _with_sole_extremes(result, operands[1].value.shape)
    shape = node.outputs[0].type.shape
    if np.shape(result.value) == shape:
        return result
    return Bounded(np.broadcast_to(result.value, shape), result.error)


def _with_sole_extremes(equal: Bounded, extremes: tuple[int, ...]) -> Bounded:
    """A maximum's gradient finds it by equality. With no rival near, it does equal itself."""
    if np.ndim(equal.value) != len(extremes):
        return equal
    axes = tuple(axis for axis, length in enumerate(extremes) if length == 1)
    rivals = np.maximum(equal.value, equal.error).sum(axes, keepdims=True)
    return Bounded(equal.value, np.where((rivals == 1) & (equal.value == 1), 0, equal.error))


def _cast(node: ir.Node, precision: Precision, x: Bounded) -> Bounded:
    """The compiler may leave a value wider than it was asked to, so both are allowed."""
    dtype: DType = node.outputs[0].type.dtype
    if not is_floating(dtype):
        whole = MATH.trunc(x.rounding_to(precision))
        if dtype.kind == "b" or not is_floating(node.inputs[0].type.dtype):
            return whole
        # C, and so NumPy, leaves a float outside the dtype's range to the processor.
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        fits = (whole.value - whole.error >= least) & (whole.value + whole.error < float(most + 1))
        return whole if np.all(fits) else Bounded(whole.value, np.where(fits, whole.error, np.nan))
    value = x.value.astype(float64)
    is_kept = (value.astype(dtype).astype(float64) == value) & (x.error == 0)
    lost = np.where(is_kept, 0, precision.arithmetic * finite_part(value))
    return settled(value, x.error + lost, precision)


def _summed(node: ir.Node, precision: Precision, x: Bounded, *indices: Bounded) -> Bounded:
    """Operators that add elements, with weights that are not negative."""
    op, others = node.op, [index.value for index in indices]
    if isinstance(op, Adjoint) and isinstance(op.op, Window):
        return _copied(node, precision, x)
    count = op.count(x.value.shape) if isinstance(op, Sum) else math.inf
    kernel, share = _kernel(op), precision.of_sum(count)
    error = kernel(share * finite_part(x.value) + x.error, *others)
    # nansum passes over NaN, and a mean adds before it divides.
    if op.title() == "nansum":
        error = error + 0 * _kernel(Sum(axis=op.axis))(x.errors)
    terms = error / share * (count if op.title() == "mean" else 1)
    error = np.where(terms < precision.largest, error, np.nan)
    return settled(kernel(x.value, *others), error, precision)


def _multiplied(node: ir.Node, precision: Precision, a: Bounded, b: Bounded, *bias: Bounded) -> Any:
    op = node.op.replace(has_bias=False) if bias else node.op
    share = precision.of_sum(a.value.shape[-1]) if isinstance(op, MatMul) else precision.long_sum
    result = product(_kernel(op), a.rounding_to(precision), b.rounding_to(precision), share)
    if not bias:
        return result
    # A kernel may start its sum from the bias.
    shift = bias[0][(slice(None), *[None] * (result.value.ndim - 2))]
    return result + Bounded(shift.value, shift.error + share * finite_part(shift.value))


def _extreme(node: ir.Node, precision: Precision, x: Bounded) -> Bounded:
    kernel = _kernel(node.op)
    value = kernel(x.value)
    if isinstance(node.op, MaxPool):  # A window of padding alone holds the dtype's least value.
        is_padding = value == np.finfo(float64).min
        if is_padding.any():
            return Bounded(value, np.where(is_padding, np.nan, spread(kernel, [x], value)))
    if x.is_exact:
        return Bounded(value)
    error = spread(kernel, [x], value) + 0 * kernel(x.errors)
    return Bounded(value, error + 0 * error)


def _to_the_winners(node: ir.Node, precision: Precision, maps: Bounded, x: Bounded) -> Bounded:
    """Any cell that could be its window's greatest may get that window's gradient, or not."""
    kernel, windows = _kernel(node.op), node.op.windows
    error = kernel(precision.of_sum(27) * finite_part(maps.value) + maps.error, x.value)
    if not x.is_exact:
        least, highest = _kernel(MaxPool(windows=windows))(x.value - x.error), x.value + x.error
        rivals, is_rounded = np.zeros(least.shape), np.zeros(least.shape, bool)
        taps = [(at, cells, ~(highest[cells] < least[at])) for _, at, cells in windows.taps()]
        for at, cells, is_rival in taps:
            rivals[at] += is_rival
            is_rounded[at] |= is_rival & (x.errors[cells] != 0)
        stakes = np.where((rivals > 1) & is_rounded, 1.01 * abs(maps.value) + maps.error, 0)
        for at, cells, is_rival in taps:
            error[cells] += np.where(is_rival, stakes[at], 0)
    return settled(kernel(maps.value, x.value), error, precision)


def _moments(node: ir.Node, precision: Precision, x: Bounded) -> list[Bounded]:
    """The variance's terms are the squared deviations, however large the mean is."""
    axes, count = node.op.reduced_axes(x.value.ndim), node.op.count(x.value.shape)
    average = functools.partial(np.mean, axis=axes, keepdims=True)
    mean, variance = (np.reshape(y.value, average(x.value).shape) for y in _computed(node, None, x))
    size, share = finite_part(x.value), precision.of_sum(count)
    deviation, moved = finite_part(x.value - mean), x.error + precision.arithmetic * size
    rounding = 4 * precision.arithmetic + count * 2.0**-53  # the mean is summed in float64
    mean_error = average(moved + share * deviation) + rounding * average(size)
    error = average(share * deviation**2 + 2 * deviation * moved + (moved + mean_error) ** 2)
    fits = count * average(deviation**2 + size) < precision.largest
    # Beside an infinity the variance is NaN, so the mean is only of use as something not finite.
    mean_error = np.where(fits, mean_error, np.nan)
    return [
        settled(mean, mean_error, precision),
        settled(variance, error + 0 * mean_error, precision),
    ]


def _norm(node: ir.Node, precision: Precision, x: Bounded) -> Bounded:
    kernel = _kernel(node.op)
    error = kernel(precision.long_sum * finite_part(x.value) + x.error)
    return settled(kernel(x.value), error, precision)


def _slopes(node: ir.Node, precision: Precision, maps: Bounded, *others: Bounded) -> list[Bounded]:
    """The points are exact. Each result is a difference of at most the four cells' sums."""
    y, x, scale, planes, values = others
    middles = [np.floor(y.value) + 0.5, np.floor(x.value) + 0.5, scale.value, planes.value]

    def sums(of_maps: np.ndarray, of_values: np.ndarray) -> np.ndarray:
        return 8 * compute(node.op, [of_maps, *middles, of_values])[2]

    sizes = finite_part(maps.value), finite_part(values.value)
    most = sums(sizes[0] + maps.error, sizes[1] + values.error)
    error = most * (1 + precision.long_sum) - sums(*sizes)
    error = np.where(most < precision.largest, error, np.nan)
    return [settled(z.value, error, precision) for z in _computed(node, None, maps, *others)]


def _sorted(node: ir.Node, precision: Precision, x: Bounded) -> Bounded:
    """Whole numbers, which a narrow dtype may have rounded."""
    value = _kernel(node.op)(x.value)
    return Bounded(value, 0.0 if x.is_exact else np.full(value.shape, np.nan))


def _prod(node: ir.Node, precision: Precision, x: Bounded) -> Bounded:
    kernel, size = _kernel(node.op), finite_part(x.value)
    value, most = kernel(x.value), kernel(size + x.error)
    error = most * (1 + precision.of_sum(node.op.count(size.shape))) - kernel(size)
    is_signed = np.isfinite(value) | (kernel(1.0 + is_doubtful(x) + 0 * size) == 1)
    return settled(value, np.where(is_signed, error, np.nan), precision)


def _solved(node: ir.Node, precision: Precision, a: Bounded, b: Bounded) -> Bounded:
    """Each row's rounding is passed on by the triangle whose factors all add to it."""
    kernel, triangle = _kernel(node.op), np.tril if node.op.lower else np.triu
    value, size, side = kernel(a.value, b.value), abs(a.value), a.value.shape[-1]
    terms = triangle(2 * precision.of_sum(side) * size + a.errors) @ finite_part(value)
    error = kernel(np.where(np.eye(side), size - a.errors, -size - a.errors), terms + b.errors)
    is_safe = np.isfinite(value).all(-2, keepdims=True) & (terms < precision.largest * 2.0**-30)
    return settled(value, np.where(is_safe, error + precision.smallest, np.nan), precision)


def _aligned(node: ir.Node, precision: Precision, x: Bounded, *others: Bounded) -> list[Bounded]:
    """A path's log-probability is off by no more than the worst of each frame's scores."""
    loss, slope = (result.value for result in _computed(node, None, x, *others))
    worst = (x.errors + precision.arithmetic * finite_part(x.value)).max(2)
    drift = (worst + precision.function).sum(0)
    of_shares = 2 * np.expm1(2 * drift)[:, None] + np.zeros(slope.shape)
    return [settled(loss, drift, precision), settled(slope, of_shares, precision)]


# The first that fits an operator is its rule.
_RULES: list[tuple[Any, Rule]] = [
    (Cast, _cast),
    (Elementwise, _formula),
    (Constant, _given),
    (Transpose | BroadcastTo | Window | Concat | Pad | Gather | Triangle, _copied),
    (Embedding, _looked_up),
    (Product, _multiplied),
    (MaxPoolGradient, _to_the_winners),
    (Max | MaxPool, _extreme),
    (Sum | SumPool | CumSum | Resample | Interpolate | Splat | Adjoint, _summed),
    (PointSlopes, _slopes),
    (Sort | Order, _sorted),
    (Moments, _moments),
    (Norm, _norm),
    (Prod, _prod),
    (Align, _aligned),
    (SolveTriangular, _solved),
    (Candidates | Survivors | States | BinMaxima | RegionBins | Histogram, _computed),
    (Recur, time_loops.forward),
    (RecurGradient, time_loops.backward),
]


@functools.cache
def _rule(kind: type[Op]) -> Rule:
    if kind.view:
        return _copied
    found = next((rule for kinds, rule in _RULES if issubclass(kind, kinds)), None)
    if found is None and kind.__name__ in ("Iota", "KeepMask"):
        return _given
    if found is None and not kind.defines("expand"):
        raise NotImplementedError(f"fuzzing/propagation.py has no rule for {kind.__name__}")
    return found or _expanded
