"""Activations, softmax and dropout."""

import functools
import math
from typing import Any, Literal

from remx.core.dtypes import (
    bool_,
    float32,
    int64,
)
from remx.core.types import normalize_axis
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.from_onnx.elementwise import scaled
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced
from remx.ops.tensor.reshaping import with_dim


@converts("LeakyRelu")
def _leaky(G: Folder, data: Traced, *, alpha: float = 0.01) -> Traced:
    return G.LeakyReLU(data, slope=alpha)


@converts("Elu")
def _elu(G: Folder, data: Traced, *, alpha: float = 1.0) -> Traced:
    return G.LeakyReLU(data, act_type="elu", slope=alpha)


@converts("Selu")
def _selu(G: Folder, data: Traced, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> Any:
    return scaled(_elu(G, data, alpha=alpha), gamma)


@converts("PRelu")
def _prelu(G: Folder, data: Traced, slope: Traced) -> Traced:
    return G._select(data > 0, data, data * slope)


@converts("Gelu")
def _gelu(G: Folder, data: Traced, *, approximate: Literal["none", "tanh"] = "none") -> Any:
    if approximate == "none":
        return G.LeakyReLU(data, act_type="gelu")
    # (1 + tanh(x)) / 2 is sigmoid(2 * x).
    cubic = data * (G.square(data) * 0.044715 + 1)
    return data * G.sigmoid(cubic * (2 * math.sqrt(2 / math.pi)))


@converts("Softplus")
def _softplus(G: Folder, data: Traced) -> Traced:
    return G.Activation(data, act_type="softrelu")


@converts("HardSigmoid")
def _hard_sigmoid(G: Folder, data: Traced, *, alpha: float = 0.2, beta: float = 0.5) -> Traced:
    return G.hard_sigmoid(data, alpha=alpha, beta=beta)


@converts("Dropout", alone=True)
def _dropout(
    G: Folder, data: Traced, ratio: Any = 0.5, training: Any = None, *, seed: Any = None
) -> list[Any]:
    if not isinstance(ratio, Traced):
        ratio = G.array(0.5 if ratio is None else ratio, float32)
    if training is None or (training.is_constant and not training.value.item()):
        result = G.Dropout(data, p=ratio.value.item()) if ratio.is_constant else data
        return [result, G.constant(1, data.shape, bool_)] if G.output_count > 1 else [result]
    if seed is not None:
        raise Inexpressible(f"remx has no equivalent of seed={seed}")
    rate = ratio.astype(float32) * training.astype(float32)
    is_kept = G._random_uniform_like(data.astype(float32)) >= rate
    result = (data / (1 - rate).astype(data.dtype)).unless(1 - is_kept)
    return [result, is_kept.astype(bool_)]


def _hardmax(G: Folder, data: Traced, axis: int) -> Any:
    first = G._npi_argmax(data, axis=axis).reshape(with_dim(data.shape, axis, 1))
    steps = G._iota(length=data.shape[axis], dtype=int64).along(axis, data.ndim)
    return first.equals(steps).astype(data.dtype)


def _over_axis(name: str, G: Folder, data: Traced, *, axis: int | None = None) -> Traced:
    apply = functools.partial(_hardmax, G) if name == "hardmax" else getattr(G, name)
    first = normalize_axis((-1 if G.opset >= 13 else 1) if axis is None else axis, data.ndim)
    if G.opset >= 13 or first == data.ndim - 1:
        return apply(data, axis=first)
    # Until then it ran over all the axes from `axis` on.
    rows = data.reshape((*data.shape[:first], math.prod(data.shape[first:])))
    return apply(rows, axis=first).reshape(data.shape)


for _kind, _name in (("Softmax", "softmax"), ("LogSoftmax", "log_softmax"), ("Hardmax", "hardmax")):
    converts(_kind)(functools.partial(_over_axis, _name))
