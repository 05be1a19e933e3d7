"""Random numbers. They follow `mx.random.seed`, so a node's own seed is refused."""

from typing import Any, Literal

from remx.core.dtypes import as_dtype, working_dtype
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.traced import Traced

_Unseeded = Literal[None]


def _like(G: Folder, data: Traced, dtype: str | None) -> Any:
    return data.astype(as_dtype(dtype or data.dtype))


@converts("RandomNormal", alone=True)
def _normal(
    G: Folder,
    *,
    shape: Any,
    dtype: str = "float32",
    mean: float = 0,
    scale: float = 1,
    seed: _Unseeded = None,
) -> Traced:
    return G._random_normal(loc=mean, scale=scale, shape=shape, dtype=dtype)


@converts("RandomNormalLike", alone=True)
def _normal_like(
    G: Folder,
    data: Traced,
    *,
    dtype: Any = None,
    mean: float = 0,
    scale: float = 1,
    seed: _Unseeded = None,
) -> Traced:
    return G._random_normal_like(_like(G, data, dtype), loc=mean, scale=scale)


@converts("RandomUniform", alone=True)
def _uniform(
    G: Folder,
    *,
    shape: Any,
    dtype: str = "float32",
    low: float = 0,
    high: float = 1,
    seed: _Unseeded = None,
) -> Traced:
    return G._random_uniform(low=low, high=high, shape=shape, dtype=dtype)


@converts("RandomUniformLike", alone=True)
def _uniform_like(
    G: Folder,
    data: Traced,
    *,
    dtype: Any = None,
    low: float = 0,
    high: float = 1,
    seed: _Unseeded = None,
) -> Traced:
    return G._random_uniform_like(_like(G, data, dtype), low=low, high=high)


@converts("Bernoulli", alone=True)
def _bernoulli(G: Folder, chances: Traced, *, dtype: Any = None, seed: _Unseeded = None) -> Any:
    wide = chances.astype(working_dtype(chances.dtype))
    return (G._random_uniform_like(wide) < wide).astype(as_dtype(dtype or chances.dtype))


@converts("Multinomial", alone=True)
def _multinomial(
    G: Folder, logits: Traced, *, dtype: str = "int32", sample_size: int = 1, seed: _Unseeded = None
) -> Traced:
    return G._sample_multinomial(G.softmax(logits), shape=(sample_size,), dtype=dtype)
