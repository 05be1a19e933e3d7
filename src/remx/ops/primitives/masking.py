"""Products in which a factor of zero selects: what it meets is gone, even NaN or an infinity."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import float32, float64
from remx.core.types import TensorType
from remx.graph.emitter import Emitter, Operand
from remx.ops.primitives.elementwise import Elementwise, Math, Number


def has_nan(array: np.ndarray) -> bool:
    flat = array.ravel("K")
    squares = flat.dot(flat)  # one call, with no temporary
    return squares != squares


def masked(values: Any, mask: Any) -> Any:
    """The NumPy kernel. Selecting is several times slower than multiplying, and seldom needed."""
    product = values * mask
    return np.where((mask == 0) & np.isnan(product), 0, product) if has_nan(product) else product


class Masked(Elementwise):
    """data * mask, and 0 wherever the mask is 0; both broadcast."""

    names = ("_masked",)
    internal = True
    inputs = ("data", "mask")
    broadcasts = makes_zeros = True

    def formula(self, m: Math, data: Number, mask: Number) -> Number:
        product = data * mask
        return m.where((mask == 0) & (product != product), 0, product)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        return masked if types[0].dtype in (float32, float64) and types[0].shape else None

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, mask: Operand
    ) -> Any:
        return [
            lambda: grad.masked(mask).sum_to(data.shape),
            lambda: (grad * data).sum_to(mask.shape),
        ]


class StopWhereZero(Elementwise):
    """The data, through which no gradient flows back where the mask is 0; both broadcast."""

    inputs = ("data", "mask")
    own_dtype = ("mask",)
    broadcasts = True

    def formula(self, m: Math, data: Number, mask: Number) -> Number:
        return data

    def shortcut(self, types: Sequence[TensorType]) -> None:
        return None

    def compute(self, data: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return data if data.shape == mask.shape else np.broadcast_arrays(data, mask)[0]

    def gradient(
        self, F: Emitter, grad: Operand, output: Operand, data: Operand, mask: Operand
    ) -> Any:
        return [F._select(mask, grad, F.constant(0, (), grad.dtype)).sum_to(data.shape)]
