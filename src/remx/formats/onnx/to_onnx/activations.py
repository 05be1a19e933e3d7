"""Elementwise operators that ONNX has by name, softmax, and loss heads as they predict."""

import math
from typing import Any

from remx.core.dtypes import float32, is_floating
from remx.formats.onnx.exporter import Exporter, converts
from remx.graph.emitter import Operand
from remx.ops.nn.activation import Elu, Leaky
from remx.ops.nn.softmax import Normalize


def _by_name(kind: Any, name: str, **attributes: str) -> None:
    @converts(kind)
    def convert(F: Exporter, op: Any, data: Operand) -> Any:
        if data.dtype != float32:  # runtimes have few other kernels, and attributes are float32
            return NotImplemented
        return F.node(name, data, **{k: float(getattr(op, v)) for k, v in attributes.items()})


_by_name("relu", "Relu")
_by_name("sigmoid", "Sigmoid")
_by_name("softsign", "Softsign")
_by_name("_softrelu", "Softplus")
_by_name("hard_sigmoid", "HardSigmoid", alpha="alpha", beta="beta")
_by_name(Leaky, "LeakyRelu", alpha="slope")
_by_name(Elu, "Elu", alpha="alpha")


@converts("clip")
def _clip(F: Exporter, op: Any, data: Operand) -> Any:
    if not is_floating(data.dtype) or op.a_min > op.a_max:
        return NotImplemented
    return F.node("Clip", data, F.array(op.a_min, data.dtype), F.array(op.a_max, data.dtype))


@converts("LeakyReLU")
def _prelu(F: Exporter, op: Any, data: Operand, *gamma: Operand) -> Any:
    if not gamma or data.dtype != float32:
        return NotImplemented
    return F.node("PRelu", data, gamma[0].reshape(op._slopes_shape(data.shape, gamma[0].shape)))


@converts("_image_normalize")
def _normalize_image(F: Exporter, op: Any, data: Operand) -> Any:
    if not is_floating(data.dtype):
        return NotImplemented
    mean, std = (x if len(set(x)) > 1 else x[:1] for x in (op.mean, op.std))
    mean, std = (F.array(x, data.dtype).reshape((len(x), 1, 1)) for x in (mean, std))
    return (data - mean) / std


@converts(Normalize)
def _softmax(F: Exporter, op: Any, data: Operand) -> str:
    return F.node("LogSoftmax" if op.logarithm else "Softmax", data, axis=op.axis)


@converts("SoftmaxOutput", self_typed=True)
def _softmax_output(F: Exporter, op: Any, data: Operand) -> Operand:
    if op.multi_output and data.ndim > 1:
        return F.softmax(data, axis=1)
    if op.preserve_shape or data.ndim == 2:
        return F.softmax(data, axis=-1)
    return F.softmax(data.reshape((data.shape[0], math.prod(data.shape[1:])))).reshape(data.shape)


@converts("LogisticRegressionOutput", self_typed=True)
def _logistic_output(F: Exporter, op: Any, data: Operand) -> Operand:
    return F.sigmoid(data)


@converts("LinearRegressionOutput", "MAERegressionOutput", "SVMOutput", self_typed=True)
@converts("MakeLoss", "make_loss", "_contrib_gradientmultiplier", "IdentityAttachKLSparseReg")
@converts("_copy", "BlockGrad", "_copyto", "cast_storage")
def _unchanged(F: Exporter, op: Any, data: Operand, *_: Operand) -> Operand:
    return data
