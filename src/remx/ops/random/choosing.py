"""Random operators that choose among given things: weighted positions, or an order."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import DType, int32, working_dtype
from remx.core.errors import MXNetError
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.ops.common_rules import ShapeOfData
from remx.ops.primitives.choosing import NEGATIVE, choose
from remx.ops.random.sampling import (
    Random,
    check_sample_shape,
    generator,
)
from remx.ops.tensor.indexing import Take, check_holds_positions
from remx.ops.tensor.joining import numbered_outputs


class Multinomial(Random):
    """Positions drawn by the probabilities along the last axis; get_prob adds their logarithms.

    A row that is all zero or not finite gives the position 0, and NaN as the logarithm.
    """

    names = ("_sample_multinomial", "sample_multinomial")
    floating = True
    shape: Ints = ()
    get_prob: bool = False
    dtype: DType = int32

    def check(self) -> None:
        check_sample_shape(self.shape)

    def output_names(self) -> tuple[str, ...]:
        return numbered_outputs(1 + self.get_prob)

    def shapes(self, data: Shape) -> list[Shape]:
        if not data or data[-1] == 0:
            raise MXNetError("the last axis must hold at least one probability")
        check_holds_positions(self.dtype, data[-1])
        return [data[:-1] + self.shape] * (1 + self.get_prob)

    def dtypes(self, shared: DType | None, data: DType | None) -> list[DType | None]:
        return [self.dtype, shared][: 1 + self.get_prob]

    def compute(self, data: np.ndarray, seed: np.ndarray) -> list[np.ndarray]:
        rows = data.astype(working_dtype(data.dtype), copy=False).reshape(-1, data.shape[-1])
        chosen = choose(rows, generator(seed).random((len(rows), math.prod(self.shape))))
        is_distribution, least = chosen >= 0, chosen.min(initial=0)
        if least == NEGATIVE:
            raise MXNetError("probabilities cannot be negative")
        chosen = np.maximum(chosen, 0) if least < 0 else chosen
        if not self.get_prob:
            return [chosen]
        return [
            chosen,
            np.where(is_distribution, np.log(np.take_along_axis(rows, chosen, 1)), np.nan),
        ]

    def gradient(self, F: Emitter, grads: Any, outputs: Any, data: Operand, seed: Operand) -> Any:
        if not self.get_prob:
            return None
        count, depth = math.prod(data.shape[:-1]), data.shape[-1]
        drawn = (count, math.prod(self.shape))
        hits = F.one_hot(outputs[0].reshape(drawn), depth=depth, dtype=data.dtype)
        return (grads[1] * F.exp(-outputs[1])).reshape((*drawn, 1)).masked(hits).sum([1])


class Shuffle(ShapeOfData, Random):
    """The slices along the first axis in a random order."""

    names = ("_shuffle", "shuffle")

    def compute(self, data: np.ndarray, seed: np.ndarray) -> np.ndarray:
        return Take().compute(data, generator(seed).permutation(len(data))) if data.ndim else data

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        if not grad.ndim:
            return grad
        order = F(self, F._iota(length=grad.shape[0], dtype="int64"), inputs[1])
        return F.scatter_nd(grad, order.reshape((1, order.size)), shape=grad.shape)
