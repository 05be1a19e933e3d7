"""Operators that read or write elements at positions held in another array."""

import math
from typing import Any, Literal

import numpy as np

from remx.core.dtypes import DType, float32, is_floating
from remx.core.errors import MXNetError, MXNetIndexError
from remx.core.memory import empty, row_major_copy
from remx.core.sizes.symbols import typical
from remx.core.sparse import Stored, densified, rows_of
from remx.core.tensor import is_worth_threads
from remx.core.types import UNKNOWN, Implied, Shape, Shapes, is_known, normalize_axis, same_shape
from remx.graph.attributes import Ints
from remx.graph.builder import GraphBuilder
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import GivenShape, Int64Result, NoGradient
from remx.ops.primitives import direct
from remx.ops.primitives.linear import Adjoint, Linear, scatter_add
from remx.ops.tensor.pointwise import Select
from remx.ops.tensor.reshaping import with_dim, without_axis
from remx.ops.tensor.slicing import Window

# NumPy scatters fewer rows before a Plan has started.
_MANY_ROWS = 2048


def valid_positions(indices: np.ndarray, size: int, mode: str) -> np.ndarray:
    """Indices of any dtype as a vector of positions; with "raise", negatives count from the end."""
    if size == 0 and indices.size:
        raise MXNetIndexError("an empty axis has no elements to index")
    if mode == "clip" and indices.dtype.kind == "f":  # a huge float has no integer to be cast to
        indices = np.minimum(indices, np.float32(2**62), dtype=np.float64)
    positions = indices.astype(np.intp).reshape(-1)
    if mode == "clip":
        return np.minimum(np.maximum(positions, 0, out=positions), size - 1, out=positions)
    if not positions.size:
        return positions
    low, high = positions.min(), positions.max()
    if mode == "raise" and (low < -size or high >= size):
        culprit = high if high >= size else low
        raise MXNetIndexError(f"index {culprit} is out of range for an axis of size {size}")
    return positions % size if low < 0 or high >= size else positions


def check_holds_positions(dtype: DType, size: int) -> None:
    """Refuses a dtype that cannot tell all the positions on an axis apart."""
    if is_floating(dtype):
        limit = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}.get(dtype.name, 2**53)
    else:
        limit = 1 if dtype.kind == "b" else np.iinfo(dtype).max
    if size - 1 > limit:
        raise MXNetError(f"{dtype} cannot hold positions up to {size - 1}; choose a wider dtype")


def around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """A shape seen as three axes: all before this one, itself, and all after it."""
    axis %= len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


class Gather(Linear):
    """Sees its first input as three axes, and takes positions along the middle one."""

    def locate(self, *arguments: Any, **_: Any) -> tuple[tuple[int, int, int], np.ndarray]:
        """`locate(shape, *indices)`: the three sizes, and the vector of valid positions."""
        raise NotImplementedError

    def compute(self, data: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        sizes, positions = self.locate(data.shape, *indices)
        result = empty((sizes[0], len(positions), sizes[2]), data.dtype)
        # The positions are valid. In its default mode, `take` would write to a copy first.
        return data.reshape(sizes).take(positions, 1, result, "clip")

    def transposed(self, grad: np.ndarray, shape: Shape, *indices: np.ndarray) -> np.ndarray:
        (outer, length, inner), positions = self.locate(shape, *indices)
        return scatter_add(grad.reshape(outer, positions.size, inner), positions, length)


class Take(Gather):
    """The slices of `a` at `indices` along an axis; `mode` says what an index out of range does."""

    names = ("take",)
    inputs = ("a", "indices")
    own_dtype = ("indices",)
    axis: int = 0
    mode: Literal["clip", "raise", "wrap"] = "clip"

    memory_bound = property(lambda self: self.mode == "clip")

    def shapes(self, a: Shape, indices: Shape) -> Shape:
        axis = normalize_axis(self.axis, len(a))
        return a[:axis] + indices + a[axis + 1 :]

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        return around(data, self.axis), valid_positions(indices, data[self.axis], self.mode)


_TAKE_ROWS = Take()


class Embedding(Op):
    """The rows of `weight` at the indices in `data`, which are clipped to its size."""

    names = ("Embedding",)
    inputs = ("data", "weight")
    own_dtype = ("data",)
    memory_bound = True
    input_dim: int
    output_dim: int
    # The dtype of a weight that has none yet.
    dtype: DType = float32
    # The weight's gradient is row_sparse, with the rows that were looked up.
    sparse_grad: bool = False

    def has_sparse_gradient(self) -> bool:
        return self.sparse_grad

    # No Plan can hold a sparse gradient.
    dynamic = property(lambda self: self.has_sparse_gradient())

    def row_gradients(self, *stypes: str) -> tuple[int, ...]:
        return (1,) if self.has_sparse_gradient() else ()

    def check(self) -> None:
        if self.input_dim < 1 or self.output_dim < 1:
            raise MXNetError("input_dim and output_dim must be positive")

    def shapes(self, data: Shape, weight: Shape) -> Shape:
        return (*data, self.output_dim)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return {"weight": (self.input_dim, self.output_dim)}

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> DType:
        return self.dtype if shared is None else shared

    def compute(self, data: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return _TAKE_ROWS.compute(weight, data)

    def compute_sparse(self, data: Stored, weight: Stored) -> np.ndarray:
        return rows_of(weight, valid_positions(densified(data), self.input_dim, "clip"))

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, weight: Operand
    ) -> Any:
        if self.has_sparse_gradient():
            return [None, lambda: F._embedding_gradient(grad, data, shape=weight.shape)]
        return [None, *_TAKE_ROWS.gradient(F, grad, output, weight, data)]


def positions_along(shape: Shape, axis: int, chosen: np.ndarray) -> Any:
    """What `Gather.locate` gives for one chosen position in each line along an axis."""
    outer, length, inner = around(shape, axis)
    rows = chosen.reshape(outer, inner) + np.arange(outer)[:, None] * length
    flat = rows if inner == 1 else rows * inner + np.arange(inner)
    return (1, outer * length * inner, 1), flat.reshape(-1)


class Pick(Gather):
    """One element from each line along an axis, at the position that `index` holds for the line."""

    names = ("pick", "choose_element_0index")
    inputs = ("data", "index")
    own_dtype = ("index",)
    axis: int = -1
    keepdims: bool = False
    mode: Literal["clip", "wrap"] = "clip"

    memory_bound = property(lambda self: self.mode == "clip")
    is_distinct = True

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        data, index = inputs
        if data is None:
            return {}
        axis = normalize_axis(self.axis, len(data))
        kept = len(index) == len(data) if index is not None else len(data) == 1
        return {"index": with_dim(data, axis, 1) if kept else without_axis(data, axis)}

    def shapes(self, data: Shape, index: Shape) -> Shape:
        axis = normalize_axis(self.axis, len(data))
        return with_dim(data, axis, 1) if self.keepdims else without_axis(data, axis)

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        return positions_along(
            data, self.axis, valid_positions(indices, data[self.axis], self.mode)
        )

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, index: Operand
    ) -> Any:
        is_exact = index.dtype == float32 or index.dtype.kind in "iu"
        # Alone, as an eager step, it is quicker to write zeros and then the few other elements.
        can_fuse = isinstance(F, GraphBuilder) and self.mode == "clip"
        if can_fuse and is_exact and 0 < data.shape[self.axis] <= 1 << 24:
            return [lambda: F(_PickGradient(op=self, shape=data.shape), grad, index)]
        return super().gradient(F, grad, output, data, index)


class _PickGradient(Adjoint):
    """As a comparison of positions it joins the loop that reads it, as softmax's gradient does."""

    op: Pick

    def expand(self, F: Emitter, grad: Operand, index: Operand) -> Operand:
        axis = normalize_axis(self.op.axis, len(self.shape))
        length, lines = self.shape[axis], with_dim(self.shape, axis, 1)
        places, index = F._iota(length=length, dtype=float32), index.astype(float32).reshape(lines)
        last = F(Window.along((length,), 0, length - 1, 1), places)
        clipped = F.broadcast_minimum(F.trunc(index), last.reshape((1,) * len(lines)))
        chosen = F._select(index > 0, clipped, F.constant(0, (), float32))
        places = places.reshape(with_dim((1,) * len(lines), axis, length))
        zero = F.constant(0, (), grad.dtype)
        return F._select(F.broadcast_equal(places, chosen), grad.reshape(lines), zero)


class BatchTake(Gather):
    """a[i, indices[i]] for each row i, with the indices clipped."""

    names = ("batch_take",)
    inputs = ("a", "indices")
    own_dtype = ("indices",)

    def shapes(self, a: Shape, indices: Shape) -> Shape:
        rows, count = math.prod(a[:-1]), math.prod(indices)
        if len(a) < 2 or rows < count or rows > count:
            raise MXNetError("there must be one index for each row of a matrix")
        return indices

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        return positions_along(data, -1, valid_positions(indices, data[-1], "clip"))


class GatherNd(Gather):
    """data[indices[0], indices[1], ...]: the first axis of `indices` runs over the axes of `data`."""

    names = ("gather_nd",)
    inputs = ("data", "indices")
    own_dtype = ("indices",)

    def shapes(self, data: Shape, indices: Shape) -> Shape | None:
        if not indices or indices[0] > len(data) or indices[0] < 1:
            raise MXNetError(f"the first axis of indices must have a size from 1 to {len(data)}")
        return None if indices[0] is UNKNOWN else indices[1:] + data[indices[0] :]

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        count, flat = len(indices), 0
        for axis in range(count):
            flat = flat * data[axis] + valid_positions(
                indices[axis : axis + 1], data[axis], "raise"
            )
        return (1, math.prod(data[:count]), math.prod(data[count:])), flat

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, indices: Operand
    ) -> Any:
        """That of `take` has kernels."""
        count = indices.shape[0]
        table = math.prod(data.shape[:count]), math.prod(data.shape[count:])
        is_repaid = typical(table[1]) > 1 and typical(indices.size) >= count * _MANY_ROWS
        if type(self) is not GatherNd or not is_repaid or not is_floating(data.dtype):
            return super().gradient(F, grad, output, data, indices)

        def of_data() -> Operand:
            rows = F(_Rows(shape=data.shape), indices)
            values = grad.reshape((rows.size, table[1]))
            return F(Adjoint(op=_TAKE_ROWS, shape=table), values, rows).reshape(data.shape)

        return [of_data]


_GATHER_ND = GatherNd()


class _Rows(Int64Result, NoGradient):
    """The rows that gather_nd reads, if an array of this shape is seen as a matrix."""

    shape: Ints

    def shapes(self, indices: Shape) -> Shape:
        return (math.prod(indices[1:]),)

    def compute(self, indices: np.ndarray) -> np.ndarray:
        return _GATHER_ND.locate(self.shape, indices)[1]


class _ReadWritten(GatherNd):
    """gather_nd, with zeros for each index that comes again later, whose value is overwritten."""

    names = ()

    def compute(self, data: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        (_, length, inner), positions = self.locate(data.shape, *indices)
        turns, latest = np.arange(positions.size), np.empty(length, np.intp)
        latest[positions] = turns
        found = data.reshape(length, inner).take(positions, 0)
        found[(latest[positions] != turns).nonzero()] = 0
        return found

    def transposed(self, grad: np.ndarray, shape: Shape, *indices: np.ndarray) -> np.ndarray:
        return ScatterNd(shape=shape).compute(grad, *indices)


def _as_items(array: np.ndarray, rows: int, inner: int) -> np.ndarray:
    """A matrix; or if that is narrow, a vector of whole rows, which NumPy indexes much sooner."""
    matrix = np.ascontiguousarray(array).reshape(rows, inner)
    return matrix.view(f"V{inner * array.itemsize}")[:, 0] if 0 < inner <= 64 else matrix


class ScatterSetNd(GivenShape):
    """A copy of lhs with rhs written where gather_nd would read; of repeated indices the last wins."""

    names = ("_scatter_set_nd",)
    inputs = ("lhs", "rhs", "indices")
    own_dtype = ("indices",)
    shape: Ints

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        indices = inputs[-1]
        values = None if indices is None else _GATHER_ND.shapes(self.shape, indices)
        if values == () and not self.np_shape:
            values = (1,)
        return {"lhs": self.shape, self.inputs[-2]: values}

    def written(self, target: np.ndarray, values: np.ndarray, indices: np.ndarray) -> np.ndarray:
        (_, length, inner), positions = _GATHER_ND.locate(self.shape, indices)
        _as_items(target, length, inner)[positions] = _as_items(values, positions.size, inner)
        return target

    def compute(self, lhs: np.ndarray, rhs: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self.written(row_major_copy(lhs), rhs, indices)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        _, rhs, indices = inputs
        return [
            lambda: F(self, grad, F.constant(0, rhs.shape, rhs.dtype), indices),
            lambda: F(_ReadWritten(), grad, indices),
        ]


class ScatterNd(ScatterSetNd):
    """Zeros of `shape` with `data` written where gather_nd would read."""

    names = ("scatter_nd",)
    inputs = ("data", "indices")

    def compute(self, data: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return self.written(direct.zeros(self.shape, data.dtype), data, indices)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return F(_ReadWritten(), grad, inputs[1])


class BooleanMask(Gather):
    """The slices of `data` along an axis for which `index` is not zero."""

    names = ("_contrib_boolean_mask",)
    inputs = ("data", "index")
    own_dtype = ("index",)
    dynamic = memory_bound = True
    axis: int = 0

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        data = inputs[0]
        return {"index": data and (data[normalize_axis(self.axis, len(data))],)}

    def shapes(self, data: Shape, index: Shape) -> Shape:
        return with_dim(data, normalize_axis(self.axis, len(data)), UNKNOWN)

    def locate(self, data: Shape, indices: np.ndarray) -> Any:
        return around(data, self.axis), direct.true_positions(indices)

    def compute(self, data: np.ndarray, index: np.ndarray) -> np.ndarray:
        shape = with_dim(data.shape, self.axis % data.ndim, int(np.count_nonzero(index != 0)))
        return super().compute(data, index).reshape(shape)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, index: Operand
    ) -> Any:
        has_rows = around(data.shape, self.axis)[2] > 1 and grad.size
        if not (is_floating(data.dtype) and is_worth_threads(data.type) and has_rows):
            return super().gradient(F, grad, output, data, index)
        positions = F._npx_nonzero(index)
        return Take(axis=self.axis).gradient(
            F, grad, output, data, positions.reshape((positions.size,))
        )

    def transposed(self, grad: np.ndarray, shape: Shape, *indices: np.ndarray) -> np.ndarray:
        """No position repeats, so there is nothing to add up."""
        (outer, length, inner), positions = self.locate(shape, *indices)
        result = direct.zeros((outer, length, inner), grad.dtype)
        if outer == 1:
            _as_items(result, length, inner)[positions] = _as_items(grad, len(positions), inner)
        else:
            result[:, positions] = grad.reshape(outer, len(positions), inner)
        return result


_SELECT = Select()


class Where(Op):
    """x where the condition is not zero, otherwise y. A condition over leading axes chooses slices."""

    names = ("where",)
    inputs = ("condition", "x", "y")
    own_dtype = ("condition",)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        condition, x, y = inputs
        if condition is not None and not is_known(condition):  # as in MXNet, nothing follows
            return {}
        shape = same_shape(same_shape(x, y), outputs[0])
        if shape is None and condition is not None and len(condition) == 1:
            return {}
        if shape is None or not condition or len(condition) > len(shape):
            return dict.fromkeys(self.inputs, shape if shape is not None else condition)
        leading = len(condition)
        while leading > 1 and condition[leading - 1] == 1:
            leading -= 1
        return {"condition": shape[:leading] + condition[leading:], "x": shape, "y": shape}

    def shapes(self, condition: Shape, x: Shape, y: Shape) -> Any:
        return x if is_known(condition) else None

    @staticmethod
    def _aligned(condition: Any, x: Any) -> Any:
        return condition.reshape(condition.shape + (1,) * (x.ndim - condition.ndim))

    def compute(self, condition: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where(self._aligned(condition, x) != 0, x, y)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return _SELECT.gradient(F, grad, output, self._aligned(inputs[0], grad), *inputs[1:])

    def expand(self, F: Emitter, condition: Operand, x: Operand, y: Operand) -> Operand:
        return F._select(self._aligned(condition, x), x, y)
