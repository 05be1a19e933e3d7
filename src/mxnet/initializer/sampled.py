"""Initializers that draw from MXNet's generator, and so follow `mx.random.seed`."""

import math

import numpy as np

from mxnet.initializer.base import Initializer, register
from mxnet.ndarray import NDArray, random


def _draw(arr: NDArray, uniform: bool, spread: float) -> NDArray:
    """Values for `arr`, centred on zero. `spread` is their bound or their standard deviation."""
    dtype = "float64" if arr.dtype == np.float64 else "float32"
    if uniform:
        return random.uniform(-spread, spread, shape=arr.shape, dtype=dtype)
    return random.normal(0, spread, shape=arr.shape, dtype=dtype)


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@register
class Uniform(Initializer):
    """Uniform between `-scale` and `scale`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = _draw(arr, True, self.scale)


@register
class Normal(Initializer):
    """Gaussian, with mean zero and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, _: str, arr: NDArray) -> None:
        arr[...] = _draw(arr, False, self.sigma)


@register
class Orthogonal(Initializer):
    """`scale` times a matrix with orthonormal rows or columns, whichever are fewer."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        _check_choice("rand_type", rand_type, "uniform", "normal")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, _: str, arr: NDArray) -> None:
        noise = _draw(arr, self.rand_type == "uniform", 1).asnumpy().reshape(arr.shape[0], -1)
        left, _values, right = np.linalg.svd(noise, full_matrices=False)
        basis = left if left.shape == noise.shape else right
        arr[...] = self.scale * basis.reshape(arr.shape)


@register
class Xavier(Initializer):
    """Uniform within, or Gaussian with deviation, `sqrt(magnitude / fan)`.

    The fan is a unit's number of inputs ("in"), of outputs ("out"), or their mean ("avg").
    """

    def __init__(
        self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3
    ) -> None:
        _check_choice("rnd_type", rnd_type, "uniform", "gaussian")
        _check_choice("factor_type", factor_type, "avg", "in", "out")
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(f"Xavier needs at least 2 dimensions, but {name} is {arr.shape}")
        outputs, inputs, *kernel = arr.shape
        channels = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        spread = math.sqrt(self.magnitude / (channels * math.prod(kernel)))
        arr[...] = _draw(arr, self.rnd_type == "uniform", spread)


@register
class MSRAPrelu(Xavier):
    """He et al.'s Gaussian, for rectifiers with this negative `slope`."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope * slope))
        self._kwargs = {"factor_type": factor_type, "slope": slope}
