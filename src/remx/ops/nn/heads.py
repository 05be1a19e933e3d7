"""Loss heads, which predict going forward and start a loss's gradient going back."""

import math
from typing import Literal

import numpy as np

from remx.core.dtypes import float64, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import Implied, Shape, Shapes, is_known
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.arrays import widened
from remx.ops.common_rules import ShapeOfData
from remx.ops.primitives.elementwise import NUMPY_MATH
from remx.ops.primitives.summation import summing_dtype
from remx.ops.tensor.indexing import around

Normalization = Literal["batch", "null", "valid"]


def _at_least_one_count(F: Emitter, flags: Operand) -> Operand:
    wide = flags.astype(working_dtype(flags.dtype))  # float16 cannot count far
    return F._maximum_scalar(wide.sum(range(wide.ndim)), scalar=1)


def _divided(values: Operand, count: Operand) -> Operand:
    return values.astype(count.dtype) / count


class Labelled(Op):
    inputs = ("data", "label")
    loss_head = True
    floating = True

    def label_shape(self, data: Shape) -> Shape:
        """The shape of a label that has none yet."""
        raise NotImplementedError

    def fits(self, data: Shape, label: Shape) -> bool:
        raise NotImplementedError

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        data, label = inputs
        if data == ():
            raise MXNetError("data must have a batch axis")
        expected = data and self.label_shape(data)
        # Labels may come in several layouts, so one that is given is checked by `fits` alone.
        if label is not None and (
            is_known(label) or expected is None or len(label) != len(expected)
        ):
            expected = None
        return {"data": outputs[0], "label": expected}

    def shapes(self, data: Shape, label: Shape) -> Shape:
        if is_known(data) and is_known(label) and not self.fits(data, label):
            raise MXNetError(f"label must have shape {self.label_shape(data)}, not {label}")
        return data

    def compute(self, data: np.ndarray, label: np.ndarray) -> np.ndarray:
        return data


class SoftmaxOutput(Labelled):
    """Softmax, whose gradient is that of the cross-entropy with `label`.

    The classes are along axis 1 with multi_output, along the last axis with preserve_shape, and
    otherwise all but the first axis. A label shaped like the data holds probabilities, and then only
    grad_scale and out_grad apply.
    """

    names = ("SoftmaxOutput", "Softmax")
    grad_scale: float = 1.0
    ignore_label: float = -1.0
    multi_output: bool = False
    use_ignore: bool = False
    preserve_shape: bool = False
    normalization: Normalization = "null"
    out_grad: bool = False
    smooth_alpha: float = 0.0

    def _sizes(self, data: Shape) -> tuple[int, int, int]:
        """The rows, the classes, and the positions within a row."""
        if self.multi_output and len(data) > 1:
            return around(data, 1)
        return around(data, -1) if self.preserve_shape else (data[0], math.prod(data[1:]), 1)

    def label_shape(self, data: Shape) -> Shape:
        if self.multi_output and len(data) > 1:
            return (data[0], math.prod(data[2:]))
        return data[:-1] or data

    def fits(self, data: Shape, label: Shape) -> bool:
        rows, _, positions = self._sizes(data)
        one_each = label[:1] == data[:1] and math.prod(label) == rows * positions
        return one_each or label in (data, self.label_shape(data))

    def compute(self, data: np.ndarray, label: np.ndarray) -> np.ndarray:
        scores = data.reshape(self._sizes(data.shape)).astype(working_dtype(data.dtype), copy=False)
        powers = np.exp(scores - scores.max(1, keepdims=True, initial=-np.inf))
        totals = powers.sum(1, summing_dtype(powers.dtype, powers.shape[1]), keepdims=True)
        return powers / totals.astype(powers.dtype, copy=False)

    def expand(self, F: Emitter, data: Operand, label: Operand) -> Operand:
        sizes = self._sizes(data.shape)
        scores = data.reshape(sizes[:2] if sizes[2] == 1 else sizes)
        return F.softmax(scores, axis=1).reshape(data.shape)

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, label: Operand
    ) -> Operand:
        error = output - label if label.shape == data.shape else self._error(F, output, label)
        error = (error.astype(data.dtype) * self.grad_scale).reshape(data.shape)
        return grad.masked(error) if self.out_grad else error

    def _error(self, F: Emitter, output: Operand, label: Operand) -> Operand:
        rows, classes, positions = sizes = self._sizes(output.shape)
        if label.size != rows * positions:
            raise MXNetError(f"{self}: a label of shape {label.shape} needs preserve_shape=True")
        label = label.reshape((rows, 1, positions))
        # As a comparison of positions, the target joins the loop that subtracts it.
        exact = working_dtype(label.dtype) if classes <= 1 << 24 else float64
        places = F._iota(length=classes, dtype=exact).reshape((1, classes, 1))
        shares = 1 - self.smooth_alpha, self.smooth_alpha / max(classes - 1, 1)
        on, off = (F.constant(share, (), output.dtype) for share in shares)
        chosen = F.trunc(label.astype(exact))
        error = output.reshape(sizes) - F._select(places.equals(chosen), on, off)
        if self.use_ignore or self.normalization == "valid":
            valid = 1 - label.equals(self.ignore_label)
            error = error.masked(valid) if self.use_ignore else error
            if self.normalization == "valid":
                return _divided(error, _at_least_one_count(F, valid))
        return error / (positions * (rows if self.normalization == "batch" else 1))


class LinearRegressionOutput(Labelled):
    """The input, whose gradient is that of half the squared error against `label`."""

    names = ("LinearRegressionOutput",)
    tolerant = True
    grad_scale: float = 1.0

    def label_shape(self, data: Shape) -> Shape:
        return data[:1] if data[1:] == (1,) else data

    def fits(self, data: Shape, label: Shape) -> bool:
        return label[:1] == data[:1] and math.prod(label) == math.prod(data)

    def expand(self, F: Emitter, data: Operand, label: Operand) -> Operand:
        return data

    def slope(self, difference: Operand) -> Operand:
        return difference

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, label: Operand
    ) -> Operand:
        scale = self.grad_scale / max(math.prod(data.shape[1:]), 1)
        return self.slope(output - label.reshape(data.shape)) * scale


class LogisticRegressionOutput(LinearRegressionOutput):
    """The sigmoid of the input, whose gradient is that of the cross-entropy with `label`."""

    names = ("LogisticRegressionOutput",)

    def compute(self, data: np.ndarray, label: np.ndarray) -> np.ndarray:
        return NUMPY_MATH.sigmoid(widened(data))

    def expand(self, F: Emitter, data: Operand, label: Operand) -> Operand:
        return F.sigmoid(data)


class MAERegressionOutput(LinearRegressionOutput):
    """The input, whose gradient is that of the absolute error against `label`."""

    names = ("MAERegressionOutput",)

    def slope(self, difference: Operand) -> Operand:
        return (difference > 0) * 2 - 1


class _OwnLoss(ShapeOfData):
    loss_head = True

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data


class MakeLoss(_OwnLoss):
    """The input as a loss: its gradient is grad_scale, divided as `normalization` says."""

    names = ("MakeLoss",)
    grad_scale: float = 1.0
    valid_thresh: float = 0.0
    normalization: Normalization = "null"

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        batch = max(math.prod(data.shape[:1]), 1) if self.normalization == "batch" else 1
        scale = F.constant(self.grad_scale / batch, data.shape, data.dtype)
        if self.normalization == "valid":
            return _divided(scale, _at_least_one_count(F, data > self.valid_thresh))
        return scale


class PlainLoss(_OwnLoss):
    """The input as a loss: its gradient is 1."""

    names = ("make_loss",)

    def output_names(self) -> tuple[str, ...]:
        return ("loss",)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F.constant(1, data.shape, data.dtype)
