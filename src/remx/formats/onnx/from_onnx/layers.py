"""Matrix products and normalisation."""

from typing import Any, Literal

import numpy as np

from remx.core.dtypes import float32, float64, is_floating, working_dtype
from remx.core.types import normalize_axis
from remx.formats.onnx.from_onnx.elementwise import scaled
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced, common_shape, is_same
from remx.ops.primitives.matmul import swap_last


@converts("Gemm")
def _gemm(
    G: Folder,
    a: Traced,
    b: Traced,
    c: Traced | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Traced:
    is_layer = transB and not transA and a.ndim == 2 and alpha == beta == 1 and b.is_constant
    if is_layer and (c is None or is_same(c.shape, b.shape[:1])):
        bias = [] if c is None else [c]
        return G.FullyConnected(a, b, *bias, num_hidden=b.shape[0], no_bias=not bias)
    rows = swap_last(a) if transA and a.ndim > 1 else a
    product = G.dot(rows, b, transpose_b=bool(transB))
    wide = a.dtype if is_floating(a.dtype) or alpha % 1 == beta % 1 == 0 else float64
    total = scaled(product.astype(wide), alpha)
    return (total if c is None or not beta else total + scaled(c.astype(wide), beta)).astype(
        a.dtype
    )


@converts("MatMul")
def matmul(G: Folder, a: Any, b: Any) -> Any:
    if b.is_weight and b.ndim == 2 <= a.ndim:  # as a layer, it can be quantized
        rows = G.transpose(b)
        return G.FullyConnected(a, rows, num_hidden=b.shape[1], no_bias=True, flatten=False)
    if b.ndim <= 2:
        return G.dot(a, b)
    if a.ndim == 1:
        return G.squeeze(matmul(G, G.expand_dims(a, axis=0), b), axis=-2)
    leading = common_shape(a.shape[:-2], b.shape[:-2])
    return G.batch_dot(*[x.broadcast_to(leading + x.shape[-2:]) for x in (a, b)])


@converts("Einsum")
def _einsum(G: Folder, *terms: Traced, equation: str) -> Traced:
    return G._npi_einsum(*terms, subscripts=equation.replace(" ", ""), optimize=1)


@converts("Det")
def _determinant(G: Folder, data: Traced) -> Traced:
    return G._npi_det(data.astype(working_dtype(data.dtype))).astype(data.dtype)


def _stored_as(G: Folder, x: Traced, dtype: np.dtype) -> Traced:
    if x.dtype == dtype:
        return x
    twin = G.array(x.value, dtype)
    twin.name = x.name
    return twin


@converts("BatchNormalization")
def _batch_norm(
    G: Folder,
    data: Traced,
    *vectors: Traced,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> Any:
    wide = working_dtype(data.dtype)
    if data.ndim > 1 and not training_mode and all(x.is_constant for x in vectors):
        options = {"eps": epsilon, "momentum": momentum, "fix_gamma": False}
        stored = [_stored_as(G, x, wide) for x in vectors]
        return G.BatchNorm(data, *stored, use_global_stats=True, **options)
    scale, bias, *moments = (x.astype(wide).along(1, data.ndim) for x in vectors)  # type: ignore[attr-defined]
    running = []
    if training_mode:
        others = [axis for axis in range(data.ndim) if axis != 1]
        moments = G.moments(data.astype(wide), axes=others, keepdims=True)
        for old, new in zip(vectors[2:], moments):
            running.append(
                old * momentum + new.reshape(old.shape).astype(old.dtype) * (1 - momentum)
            )
    standard = (data.astype(wide) - moments[0]) * G.rsqrt(moments[1] + epsilon)
    return [(standard * scale + bias).astype(data.dtype), *running]


@converts("InstanceNormalization")
def _instance_norm(G: Folder, data: Traced, *vectors: Traced, epsilon: float = 1e-5) -> Traced:
    return G.InstanceNorm(data, *vectors, eps=epsilon)


@converts("LayerNormalization")
def _layer_norm(
    G: Folder,
    data: Traced,
    scale: Traced,
    bias: Traced | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> Any:
    first, factors = normalize_axis(axis, data.ndim), [scale] if bias is None else [scale, bias]
    is_layer = G.output_count == 1 and first == data.ndim - 1
    if is_layer and all(x.ndim == 1 and x.size > 1 for x in factors):
        return G.LayerNorm(data, scale, G.zeros_like(scale) if bias is None else bias, eps=epsilon)
    wide = data.astype(working_dtype(data.dtype))
    mean, variance = G.moments(wide, axes=list(range(first, data.ndim)), keepdims=True)
    inverse = G.rsqrt(variance + epsilon)
    result = ((wide - mean) * inverse).astype(data.dtype) * scale
    return [
        result if bias is None else result + bias,
        mean.astype(float32),
        inverse.astype(float32),
    ]


@converts("LpNormalization")
def _lp_norm(G: Folder, data: Traced, *, axis: int = -1, p: Literal[1, 2] = 2) -> Any:
    length = G.norm(data, ord=p, axis=axis, keepdims=True)
    return data / length.unless(length.equals(0), 1)


@converts("LRN")
def _lrn(
    G: Folder,
    data: Traced,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1,
) -> Traced:
    return G.LRN(data, nsize=size, alpha=alpha, beta=beta, knorm=bias)
