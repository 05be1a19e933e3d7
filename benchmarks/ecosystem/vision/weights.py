"""Inputs and weights that are the same under both frameworks, and quick to make."""

import functools
import math
import zlib
from typing import Any

import numpy as np

import mxnet as mx
from benchmarks.ecosystem.vision.models import Shapes

_POOL_SIZE = 1_000_003  # a prime, so that the rows of a larger weight do not repeat
_AROUND_ONE = ("gamma", "running_var", "moving_var")


@functools.cache
def _pool() -> np.ndarray:
    return np.random.RandomState(0).uniform(-1, 1, _POOL_SIZE).astype(np.float32)


def _uniform(name: str, shape: tuple[int, ...], bound: float) -> np.ndarray:
    values = np.empty(math.prod(shape), np.float32)
    start, done = zlib.crc32(name.encode()) % _POOL_SIZE, 0
    while done < len(values):
        piece = _pool()[start : start + len(values) - done]
        np.multiply(piece, np.float32(bound), out=values[done : done + len(piece)])
        start, done = 0, done + len(piece)
    return values.reshape(shape)


def make_inputs(shapes: Shapes, other: bool = False) -> list[Any]:
    """Noise over a level for each channel: a global pooling would average plain noise away."""
    label, arrays = "first" if other else "second", []
    for shape in map(tuple, shapes):
        if len(shape) == 1:  # a speaker's number or a length
            arrays.append(np.full(shape, 7))
        else:
            levels = _uniform(f"levels of {label}", shape[:2] + (1,) * (len(shape) - 2), 1.5)
            arrays.append(_uniform(label, shape, 1.5) + levels)
    return [mx.nd.array(array) for array in arrays]


class _FromPool(mx.init.Initializer):
    def __init__(self, path: str, gain: float) -> None:
        super().__init__()
        self.path, self.gain = path, gain

    def __call__(self, description: Any, array: Any) -> None:
        shape = array.shape
        if self.path.endswith(_AROUND_ONE):
            array[:] = 1 + _uniform(self.path, shape, 0.2)
        else:
            bound = 0.1 if len(shape) == 1 else math.sqrt(3 / math.prod(shape[1:]))
            array[:] = _uniform(self.path, shape, bound * self.gain)


def parameters_of(net: Any) -> dict[str, Any]:
    """By the paths that `save_parameters` writes. A shared parameter has its first."""
    first: dict[int, tuple[str, Any]] = {}
    for path, parameter in sorted(net._collect_params_with_prefix().items()):
        first.setdefault(id(parameter), (path, parameter))
    return dict(first.values())


def initialize(net: Any, gains: dict[str, float], learning: bool = False) -> None:
    for path, parameter in parameters_of(net).items():
        if isinstance(parameter, mx.gluon.Constant):
            parameter.initialize(force_reinit=True)
        else:
            parameter.grad_req = parameter.grad_req if learning else "null"
            source = _FromPool(path, gains.get(path, 1.0))
            parameter.initialize(source, default_init=source, force_reinit=True)


def calibrate(net: Any, inputs: list[Any]) -> dict[str, float]:
    """Scale each layer, in one eager pass, so that its output is near 1 in size.

    Otherwise a deep network overflows or forgets its input. Gives the gains, which are powers of
    two, so that `initialize` reproduces the scaled weights exactly.
    """
    paths = {id(parameter): path for path, parameter in parameters_of(net).items()}
    gains: dict[str, float] = {}
    hooks = {}

    def scale(layer: Any, given: Any, output: Any) -> None:
        if not isinstance(output, mx.nd.NDArray) or paths[id(layer.weight)] in gains:
            return
        values = output.asnumpy().reshape(-1)
        power = float(np.dot(values, values)) / values.size
        gain = 2.0 ** -round(math.log2(power) / 2) if 0 < power < math.inf else 1.0
        # A recurrent layer's first state is zero, and scaling to that would make it chaotic.
        if isinstance(given[0], mx.nd.NDArray) and not given[0].asnumpy().any():
            gain = 1.0
        scaled = [p for p in (layer.weight, getattr(layer, "bias", None)) if id(p) in paths]
        gains.update({paths[id(parameter)]: gain for parameter in scaled})
        if gain != 1:
            for array in (output, *(parameter.data() for parameter in scaled)):
                array *= gain

    def watch(layer: Any) -> None:
        # Scaling commutes with no activation but ReLU.
        linear = getattr(getattr(layer, "act", None), "_act_type", "relu") == "relu"
        if linear and id(getattr(layer, "weight", None)) in paths and id(layer) not in hooks:
            hooks[id(layer)] = layer.register_forward_hook(scale)

    net.apply(watch)
    net(*inputs)
    for hook in hooks.values():
        hook.detach()
    return {path: gain for path, gain in gains.items() if gain != 1}
