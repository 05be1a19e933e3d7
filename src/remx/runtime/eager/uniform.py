"""Gradients that are the same everywhere, such as the ones that a backward pass starts from."""

from typing import Any

import numpy as np

from remx.core.memory import empty
from remx.core.tensor import Storage, Tensor, is_worth_threads
from remx.core.types import TensorType
from remx.ops.primitives.basic import BroadcastTo
from remx.runtime.array import Array
from remx.runtime.eager.calls import find_call


class Uniform(Array):
    """One number for every element. Memory is filled with it only if `tensor` is asked for."""

    __slots__ = ("element", "type")

    def __init__(self, number: float, type_: TensorType) -> None:
        self.element = Tensor(Storage(np.array(number, type_.dtype)), TensorType((), type_.dtype))
        self.type, self.tape_entry = type_, None

    def filled(self) -> Any:
        """A new tensor, which belongs to the caller."""
        if is_worth_threads(self.type):
            op, inputs = BroadcastTo(shape=self.type.shape), [self.element]
            call = find_call(op, inputs)
            return call.run(call, op, inputs)[0]
        array = empty(*self.type[:2])
        array[...] = self.element.read()
        return Tensor(Storage(array), self.type)

    def __getattr__(self, name: str) -> Any:
        if name != "tensor":
            raise AttributeError(name)
        self.tensor = self.filled()
        return self.tensor
