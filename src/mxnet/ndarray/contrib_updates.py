"""Front ends of the AdamW and LAMB operators."""

from collections.abc import Sequence
from typing import Any

from mxnet import ndarray
from mxnet.ndarray.dense import NDArray

__all__ = [
    "adamw_update",
    "mp_adamw_update",
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
]

Arrays = Sequence[NDArray]
Numbers = Sequence[float]


def _scale(value: NDArray | float, weight: NDArray) -> NDArray:
    if isinstance(value, NDArray):
        return value.as_in_context(weight.context)
    return ndarray.full((1,), value, ctx=weight.context)


def _by_weight(*columns: Arrays) -> list[NDArray]:
    sizes = [len(column) for column in columns]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise ValueError(f"the lists of arrays must be equally long and not empty, but are {sizes}")
    return [array for group in zip(*columns) for array in group]


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> NDArray:
    """weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight), after updating the moments.

    Nothing changes if `rescale_grad` is zero, infinite or NaN.
    """
    arrays = weight, grad, mean, var, _scale(rescale_grad, weight)
    settings = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return ndarray._internal._adamw_update(*arrays, *settings, out, name, **kwargs)


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: NDArray | float,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: NDArray | None = None,
    name: str | None = None,
    **kwargs: Any,
) -> NDArray:
    """`adamw_update` on a float32 master copy of the weight."""
    arrays = weight, grad, mean, var, weight32, _scale(rescale_grad, weight)
    settings = lr, beta1, beta2, epsilon, wd, eta, clip_gradient
    return ndarray._internal._mp_adamw_update(*arrays, *settings, out, name, **kwargs)


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`adamw_update` for lists of arrays, with a rate, a decay and an eta for each weight."""
    arrays = *_by_weight(weights, grads, mean, var), _scale(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return ndarray._internal._multi_adamw_update(*arrays, out=out, name=name, **kwargs)


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: NDArray | float,
    lrs: Numbers,
    wds: Numbers,
    etas: Numbers,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`multi_adamw_update` on float32 master copies of the weights."""
    arrays = *_by_weight(weights, grads, mean, var, weights32), _scale(rescale_grad, weights[0])
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights))
    return ndarray._internal._multi_mp_adamw_update(*arrays, out=out, name=name, **kwargs)


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """A whole step of LAMB for lists of arrays."""
    arrays, count = _by_weight(weights, grads, mean, var), num_tensors or len(weights)
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=count)
    return ndarray._internal._multi_lamb_update(*arrays, out=out, **kwargs)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Numbers,
    wds: Numbers,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """`multi_lamb_update` on float32 master copies of the weights."""
    arrays, count = _by_weight(weights, grads, mean, var, weights32), num_tensors or len(weights)
    kwargs.update(step_count=step_count, learning_rates=lrs, wds=wds, num_tensors=count)
    return ndarray._internal._multi_mp_lamb_update(*arrays, out=out, **kwargs)
