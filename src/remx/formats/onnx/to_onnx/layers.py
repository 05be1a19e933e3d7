"""Matrix products and normalisation."""

import math
from typing import Any

from remx.core.dtypes import float32, is_floating
from remx.formats.onnx.exporter import Exporter, converts
from remx.formats.onnx.writer import is_fixed
from remx.graph.emitter import Operand
from remx.ops.primitives.matmul import MatMul, swap_last
from remx.ops.primitives.standardize import ApplyStatistics, Standardize


@converts(MatMul)
def _matmul(F: Exporter, op: Any, lhs: Operand, rhs: Operand) -> str:
    return F.node("MatMul", lhs.astype(rhs.dtype), rhs)


@converts("FullyConnected")
def _fully_connected(F: Exporter, op: Any, data: Operand, weight: Operand, *bias: Operand) -> Any:
    if op.flatten:
        data = data.reshape((data.shape[0], weight.shape[1]))
    offsets = [x.reshape((op.num_hidden,)) for x in bias]
    if data.ndim == 2 and is_floating(data.dtype):
        return F.node("Gemm", data, weight, *offsets, transB=1)
    product = F.node("MatMul", data, swap_last(weight))
    return F.node("Add", product, *offsets) if offsets else product


@converts(ApplyStatistics)
def _batch_norm(F: Exporter, op: Any, data: Operand, *vectors: Operand) -> Any:
    if op.axis != 1 or data.dtype != float32:
        return NotImplemented
    return F.node("BatchNormalization", data, *vectors, epsilon=op.eps)


@converts(Standardize)
def _layer_norm(F: Exporter, op: Any, data: Operand, gamma: Operand, beta: Operand) -> Any:
    if op.across or op.axis != data.ndim - 1 or data.dtype != float32:
        return NotImplemented
    result = F.node("LayerNormalization", data, gamma, beta, axis=-1, epsilon=op.eps)
    return [result, *F.moments(data, axes=(op.axis,), keepdims=True)]


@converts("InstanceNorm")
def _instance_norm(F: Exporter, op: Any, data: Operand, *vectors: Operand) -> Any:
    if data.dtype != float32:
        return NotImplemented
    return F.node("InstanceNormalization", data, *vectors, epsilon=op.eps)


@converts("LRN")
def _lrn(F: Exporter, op: Any, data: Operand) -> Operand:
    # Runtimes implement it for images only.
    maps = data if data.ndim == 4 else data.reshape((*data.shape[:2], math.prod(data.shape[2:]), 1))
    name = F.node("LRN", maps, alpha=op.alpha, beta=op.beta, bias=op.knorm, size=op.nsize)
    return F.tensor(name, maps.shape, data.dtype).reshape(data.shape)


@converts("_contrib_div_sqrt_dim")
def _div_sqrt_dim(F: Exporter, op: Any, data: Operand) -> Any:
    if is_fixed(data.shape[-1]):
        return NotImplemented
    return data / F.sqrt(F.constant(data.shape[-1], (), data.dtype))
