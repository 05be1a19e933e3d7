"""A chain of 800 operators on 8x8 arrays, written once for `mx.nd` and `torch`."""

from collections.abc import Callable
from typing import Any

import numpy as np


def operands() -> list[np.ndarray]:
    """The state, the weight, the bias and the gate."""
    random = np.random.RandomState(3)
    scales = {(8, 8): 0.3, (1, 8): 1}
    shapes = [(8, 8), (8, 8), (1, 8), (8, 8)]
    return [(random.standard_normal(s) * scales[s]).astype(np.float32) for s in shapes]


def chain(
    F: Any, product: Callable[[Any, Any], Any], x: Any, weight: Any, bias: Any, gate: Any
) -> Any:
    # Ten operators a step. The state decays slowly, so gradients neither explode nor go subnormal.
    for _ in range(80):
        hidden = F.relu(product(x, weight) + bias) * gate
        centred = hidden - hidden.mean(axis=1, keepdims=True)
        x = x * 0.9 + F.tanh(centred).T
    return x
