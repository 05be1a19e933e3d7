"""Softmax and its relatives."""

from typing import ClassVar, Literal

import numpy as np

from remx.core.dtypes import DType, int64, is_floating, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import Implied, Shape, Shapes, normalize_axis
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import ShapeOfFirstInput
from remx.ops.tensor.reduce import reduced_shape


class Normalize(ShapeOfFirstInput):
    """exp(x) / sum(exp(x)) along an axis that is not empty, or the logarithm of that."""

    heavy = True
    axis: int
    logarithm: bool

    def expand(self, F: Emitter, data: Operand) -> Operand:
        shifted = data - F.max(data, axis=self.axis, keepdims=True)
        powers = F.exp(shifted)
        total = powers.sum([self.axis], keepdims=True)
        return shifted - F.log(total) if self.logarithm else powers * (1 / total)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F(NormalizeGradient(axis=self.axis, logarithm=self.logarithm), grad, output)


class NormalizeGradient(Op):
    inputs = ("grad", "output")
    heavy = True
    axis: int
    logarithm: bool

    def shapes(self, grad: Shape, output: Shape) -> Shape:
        return output

    def expand(self, F: Emitter, grad: Operand, output: Operand) -> Operand:
        if self.logarithm:
            # A row that the loss leaves out gets no gradient, even if its scores are NaN.
            total, chances = grad.sum([self.axis], keepdims=True), F.exp(output)
            return grad - total.masked(chances.unless(total.equals(0) > chances.equals(chances)))
        # A probability of 0 is how a score of -inf masks a position.
        return (grad - grad.masked(output).sum([self.axis], keepdims=True)).masked(output)


class Softmax(Op):
    """exp(x / temperature) / sum(exp(x / temperature)) along `axis`.

    With use_length, positions at or beyond each row's `length` are left out and give 0.
    """

    names = ("softmax",)
    inputs = ("data", "length")
    own_dtype = ("length",)
    floating = True
    heavy = True
    axis: int = -1
    temperature: float | None = None
    dtype: DType | None = None
    use_length: bool | None = False

    logarithm: ClassVar[bool] = False
    negated: ClassVar[bool] = False

    def check(self) -> None:
        if self.use_length and "length" not in self.inputs:
            raise MXNetError("only softmax takes use_length")
        if self.dtype is not None and not is_floating(self.dtype):
            raise MXNetError("dtype must be a floating one")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 1 + bool(self.use_length)]

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        data = inputs[0]
        if not data or not self.use_length or (len(data) == 1 and inputs[1] in ((), (1,))):
            return {"data": outputs[0]}
        rows = reduced_shape(data, (normalize_axis(self.axis, len(data)),), False)
        return {"data": outputs[0], "length": rows or (1,)}

    def shapes(self, data: Shape, *_: Shape) -> Shape:
        normalize_axis(self.axis, len(data))
        return data

    def dtypes(self, shared: DType | None, *_: DType | None) -> DType | None:
        return shared if self.dtype is None else self.dtype

    def expand(self, F: Emitter, data: Operand, *length: Operand) -> Operand:
        dtype = data.dtype if self.dtype is None else self.dtype
        axis = normalize_axis(self.axis, data.ndim)
        if not data.size:
            return data.astype(dtype)
        x = data.astype(np.promote_types(working_dtype(data.dtype), working_dtype(dtype)))
        x = -x if self.negated else x
        x = x if self.temperature in (None, 1) else x / self.temperature
        normalize = Normalize(axis=axis, logarithm=self.logarithm)
        if not length:
            return F(normalize, x).astype(dtype)
        rows = F.BlockGrad(length[0]).reshape(reduced_shape(x.shape, (axis,), True)).astype(int64)
        steps = F._iota(length=x.shape[axis], dtype=int64)
        inside = (steps.reshape((steps.size, *[1] * (x.ndim - axis - 1))) < rows).astype(x.dtype)
        # Not -inf, which would make a row of length 0 NaN.
        lowest = F.constant(float(np.finfo(x.dtype).min), (), x.dtype)
        return F(normalize, F._select(inside, x, lowest)).masked(inside).astype(dtype)


class LogSoftmax(Softmax):
    """The logarithm of softmax, without the loss of precision of taking it afterwards."""

    names = ("log_softmax",)
    inputs = ("data",)
    logarithm = True


class Softmin(Softmax):
    """The softmax of -x."""

    names = ("softmin",)
    inputs = ("data",)
    negated = True


class SoftmaxActivation(Op):
    """Softmax along the last axis, or across the channels at each position."""

    names = ("SoftmaxActivation",)
    floating = True
    mode: Literal["instance", "channel"] = "instance"

    def shapes(self, data: Shape) -> Shape:
        if len(data) < (1 if self.mode == "instance" else 2):
            raise MXNetError("data has too few dimensions")
        return data

    def expand(self, F: Emitter, data: Operand) -> Operand:
        return F.softmax(data, axis=-1 if self.mode == "instance" else 1)
