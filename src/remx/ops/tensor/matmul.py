"""MXNet's matrix products: FullyConnected, dot and batch_dot."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from remx.core.errors import MXNetError
from remx.core.sparse import Stored, densified
from remx.core.types import (
    CSR,
    DENSE,
    ROW_SPARSE,
    UNKNOWN,
    Implied,
    Shape,
    Shapes,
    TensorType,
    is_known,
    same_dim,
)
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.primitives.matmul import MatMul, plain_product, swap_last
from remx.ops.sparse.products import is_csr, product


class FullyConnected(Op):
    """data times the transpose of a (num_hidden, inputs) weight, plus a bias.

    With `flatten`, all axes after the first are the inputs; without, only the last one is.
    """

    names = ("FullyConnected",)
    inputs = ("data", "weight", "bias")
    heavy = True
    weight_inputs = inputs[1:]
    one_numpy_call = True
    precision = "narrow"
    num_hidden: int
    no_bias: bool = False
    flatten: bool = True

    def check(self) -> None:
        if self.num_hidden < 1:
            raise MXNetError("num_hidden must be positive")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 3 - self.no_bias]

    def _split(self, data: Shape) -> tuple[Shape, int]:
        """The leading axes, which are kept, and the number of inputs."""
        if not data:
            raise MXNetError("data must have at least one dimension")
        return (data[:1], math.prod(data[1:])) if self.flatten else (data[:-1], data[-1])

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        data, result = inputs[0], outputs[0]
        if data is None:
            return {}
        width = self._split(data)[1]
        implied = {"weight": (self.num_hidden, width), "bias": (self.num_hidden,)}
        if inputs[-1] == (self.num_hidden, 1) and not self.no_bias:  # as MXNet's sparse bias has
            del implied["bias"]
        if data and result:
            implied["data"] = (*result[:-1], *[UNKNOWN] * (len(data) - len(result) + 1))
        return implied

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        return (*self._split(data)[0], self.num_hidden)

    def compute_sparse(self, data: Stored, weight: Stored, *bias: Stored) -> Any:
        if not is_csr(data):
            return NotImplemented
        result = densified(product(data, weight, False, True))
        return result + densified(bias[0]).reshape(-1) if bias else result

    def expand(self, F: Emitter, data: Operand, weight: Operand, *bias: Operand) -> Operand:
        leading, width = self._split(data.shape)
        rows = data.reshape((math.prod(leading), width))
        if rows.type.stype == CSR:
            result = F(SparseDot(transpose_b=True), rows, weight)
        else:
            result = F(MatMul(), rows, swap_last(weight))
        if bias:
            result = result + bias[0].reshape((self.num_hidden,))
        return result.reshape((*leading, self.num_hidden))


class _Product(Op):
    inputs = ("lhs", "rhs")
    heavy = True
    one_numpy_call = True
    transpose_a: bool = False
    transpose_b: bool = False
    forward_stype: Literal["default", "csr", "row_sparse"] | None = None

    def stypes(self, lhs: str, rhs: str) -> str:
        return self.forward_stype or DENSE


class Dot(_Product):
    """Sums the products over the last axis of lhs and the first of rhs.

    transpose_a takes the first axis of lhs instead, and transpose_b the last of rhs.
    """

    names = ("dot",)

    def _outer_axes(self, lhs: Shape, rhs: Shape) -> tuple[Shape, int, Shape]:
        if not lhs or not rhs:
            raise MXNetError("both arrays must have at least one dimension")
        left, depth = (lhs[1:], lhs[0]) if self.transpose_a else (lhs[:-1], lhs[-1])
        right, other = (rhs[:-1], rhs[-1]) if self.transpose_b else (rhs[1:], rhs[0])
        return left, same_dim(depth, other, "the lengths that are summed over"), right

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        return None if self.transpose_a or self.transpose_b else plain_product(types)

    def shapes(self, lhs: Shape, rhs: Shape) -> Shape:
        left, _, right = self._outer_axes(lhs, rhs)
        return left + right

    def stypes(self, lhs: str, rhs: str) -> str:
        if self.forward_stype:
            return self.forward_stype
        if self.transpose_a:
            return ROW_SPARSE if lhs == CSR and rhs != CSR and not self.transpose_b else DENSE
        return CSR if (lhs, rhs) == (DENSE, CSR) else DENSE

    def row_gradients(self, lhs: str, rhs: str) -> tuple[int, ...]:
        return (1,) if lhs == CSR and not (self.transpose_a or self.transpose_b) else ()

    def compute_sparse(self, lhs: Stored, rhs: Stored) -> Any:
        return product(lhs, rhs, self.transpose_a, self.transpose_b)

    def expand(self, F: Emitter, lhs: Operand, rhs: Operand) -> Operand:
        stypes = lhs.type.stype, rhs.type.stype
        is_sparse = CSR in stypes or (ROW_SPARSE in stypes and rhs.ndim == 2)
        if is_sparse and lhs.ndim == 2 and (rhs.ndim == 2 or not self.transpose_b):
            flags = {"transpose_a": self.transpose_a, "transpose_b": self.transpose_b}
            return F(SparseDot.parse(flags | {"forward_stype": self.forward_stype}), lhs, rhs)
        left, depth, right = self._outer_axes(lhs.shape, rhs.shape)
        rows, columns = math.prod(left), math.prod(right)
        a = (
            swap_last(lhs.reshape((depth, rows)))
            if self.transpose_a
            else lhs.reshape((rows, depth))
        )
        if self.transpose_b:
            b = swap_last(rhs.reshape((columns, depth)))
        else:
            b = rhs.reshape((depth, columns))
        return F(MatMul(), a, b).reshape(left + right)


class SparseDot(Dot):
    """`dot` with a sparse factor, which its gradients leave compressed. lhs is a matrix."""

    names = ("_csr_dot",)
    internal = True

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, lhs: Operand, rhs: Operand
    ) -> Any:
        def dot(a: Operand, flip_a: bool, b: Operand, flip_b: bool, stype: Any = DENSE) -> Operand:
            return F(Dot(transpose_a=flip_a, transpose_b=flip_b, forward_stype=stype), a, b)

        def of_lhs() -> Operand:
            g, b = (x.reshape((x.shape[0], math.prod(x.shape[1:]))) for x in (grad, rhs))
            if self.transpose_a:
                return dot(b, self.transpose_b, g, True)
            return dot(g, False, b, not self.transpose_b)

        def of_rhs() -> Operand:
            if self.transpose_b:
                return dot(grad, True, lhs, self.transpose_a)
            stype = ROW_SPARSE if self.row_gradients(lhs.type.stype, rhs.type.stype) else DENSE
            return dot(lhs, not self.transpose_a, grad, False, stype)

        return [of_lhs, of_rhs]


class BatchDot(_Product):
    """Multiplies the matrices in the last two axes, for each position in the axes before them."""

    names = ("batch_dot",)
    precision = "narrow"

    def shapes(self, lhs: Shape, rhs: Shape) -> Any:
        if len(lhs) != len(rhs) or len(lhs) < 3:
            raise MXNetError("both arrays must have the same number of dimensions, at least 3")
        if not is_known(lhs[-2:] + rhs[-2:]):  # as in MXNet, only the batch may be unknown
            return None
        a, b = (
            (*shape[:-2], shape[-1], shape[-2]) if transposed else shape
            for shape, transposed in ((lhs, self.transpose_a), (rhs, self.transpose_b))
        )
        return MatMul().shapes(a, b)

    def expand(self, F: Emitter, lhs: Operand, rhs: Operand) -> Operand:
        a = swap_last(lhs) if self.transpose_a else lhs
        return F(MatMul(), a, swap_last(rhs) if self.transpose_b else rhs)
