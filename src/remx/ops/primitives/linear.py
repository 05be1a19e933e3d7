"""Operators that are linear in their first input: with a transposed kernel, every order follows."""

from typing import Any

import numpy as np

from remx.core.dtypes import working_dtype
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import GivenShape
from remx.ops.primitives import direct
from remx.ops.primitives.sorting import grouped
from remx.ops.primitives.summation import RUN, sparse_product, summing_dtype

# Up to this many elements, np.add.at is quicker than setting up a sparse product.
_FEW_ELEMENTS = 1024


class Linear(Op):
    """Linear in its first input. Further inputs, such as indices, get no gradient."""

    def transposed(self, *arguments: Any, **_: Any) -> np.ndarray:
        """`transposed(grad, shape, *others)`: the gradient of a first input of this shape."""
        raise NotImplementedError

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, *others: Operand
    ) -> Any:
        return [lambda: F(Adjoint(op=self, shape=data.shape), grad, *others)]


class Adjoint(GivenShape):
    """The transpose of a Linear operator whose first input has this shape."""

    names = ("_adjoint",)
    internal = True
    own_dtype = ("indices",)
    op: Linear
    shape: Ints

    heavy = property(lambda self: self.op.heavy)
    memory_bound = property(
        lambda self: self.op.strided or (self.op.memory_bound and not self.op.dynamic)
    )

    def input_names(self) -> tuple[str, ...]:
        return ("grad", "indices")[: len(self.op.input_names())]

    def compute(self, grad: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return self.op.transposed(grad, self.shape, *others)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, *others: Operand
    ) -> Any:
        return [lambda: F(self.op, grad, *others)]


class ViaPrimitive(Op):
    """An operator that comes down to one Linear operator on its first input."""

    def primitive(self, *shapes: Any, **_: Any) -> Linear:
        """`primitive(*input_shapes)`."""
        raise NotImplementedError

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        return self.primitive(*[x.shape for x in inputs]).compute(inputs[0])

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        return self.primitive(*[x.shape for x in inputs]).gradient(F, grad, output, inputs[0])

    def expand(self, F: Emitter, *inputs: Operand) -> Operand:
        return F(self.primitive(*[x.shape for x in inputs]), inputs[0])


def scatter_add(values: np.ndarray, positions: np.ndarray, length: int) -> np.ndarray:
    """Sums (outer, count, inner) values into (outer, length, inner), at `count` valid positions."""
    outer, count, inner = values.shape
    values = values.astype(working_dtype(values.dtype), copy=False)
    if values.size <= _FEW_ELEMENTS and (count <= RUN or outer * length * inner <= _FEW_ELEMENTS):
        values = values.astype(summing_dtype(values.dtype, count), copy=False)
        total = direct.zeros((outer, length, inner), values.dtype)
        np.add.at(total.swapaxes(0, 1), positions, values.swapaxes(0, 1))
        return total
    if count <= _FEW_ELEMENTS and len(set(positions.tolist())) == count:
        total = direct.zeros((outer, length, inner), values.dtype)
        total[:, positions] = values
        return total
    if outer == inner == 1 and values.dtype.kind == "f" and 0 < 8 * count < length:
        places, order, starts = grouped(positions, length)
        total = direct.zeros((length,), values.dtype)
        total[places] = np.add.reduceat(values.reshape(count)[order], starts[:-1], dtype=np.float64)
        return total.reshape(1, length, 1)
    if outer == inner == 1 and values.dtype.kind == "f":
        return np.bincount(positions, values.reshape(count), length).reshape(1, length, 1)
    import scipy.sparse

    ones = np.ones(count, values.dtype)
    index = np.int32 if max(count, length) < 2**31 else np.int64  # or SciPy scans them to choose
    parts = ones, positions.astype(index), np.arange(count + 1, dtype=index)
    routing = scipy.sparse.csc_matrix(parts, (length, count))
    total = sparse_product(routing, values.swapaxes(0, 1).reshape(count, outer * inner))
    return total.reshape(length, outer, inner).swapaxes(0, 1)
