"""Compiles one eager call, as a graph of one node."""

from collections.abc import Sequence

import numpy as np

from remx.core.tensor import Tensor
from remx.core.types import TensorType
from remx.graph.op import Op


def is_worth_compiling(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> bool:
    return op.heavy


class SingleOperator:
    def __init__(self, op: Op, types: Sequence[TensorType]) -> None:
        self.types = types

    def run(self, op: Op, inputs: Sequence[Tensor]) -> list[np.ndarray] | None:
        """The results, or None if the NumPy kernel is the best there is."""
        return None
