"""The operators behind `x[key]` and `x[key] = value`. Their callers have checked the key."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import float64, working_dtype
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import Op
from remx.ops.common_rules import ShapeOfFirstInput
from remx.ops.primitives.linear import scatter_add
from remx.ops.primitives.summation import summing_dtype
from remx.ops.tensor.slicing import Window, sliced

# A NumPy key that can be hashed: a slice is its (start, stop, step), and INDEX the next input.
Pattern = tuple[Any, ...]
INDEX = "index"


def numpy_key(pattern: Pattern, indices: Any) -> tuple[Any, ...]:
    arrays = iter(indices)
    return tuple(
        slice(*item) if type(item) is tuple else next(arrays) if item is INDEX else item
        for item in pattern
    )


class _Keyed(Op):
    """Its last inputs are the key's index arrays."""

    own_dtype = ("index", "value")
    size_attributes = ("pattern", "selected", "whole")
    pattern: Pattern
    # The shape of the part that the key selects.
    selected: Ints

    def input_names(self) -> tuple[str, ...]:
        return (*self.inputs, *["index"] * self.pattern.count(INDEX))

    def select(self, F: Emitter, data: Operand, indices: Any) -> Operand:
        return F(Subscript(pattern=self.pattern, selected=self.selected), data, *indices)


class Subscript(_Keyed):
    """The elements that the key selects."""

    def shapes(self, *_: Shape) -> Shape:
        return self.selected

    def compute(self, data: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        return np.asarray(data[numpy_key(self.pattern, indices)])

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        if len(inputs) == 1 and grad.size and inputs[0].ndim:
            window = self.window(inputs[0].shape)
            return window.gradient(F, grad.reshape(window.shape), output, inputs[0])
        spread = AddAtKey(pattern=self.pattern, selected=self.selected, whole=inputs[0].shape)
        return F(spread, grad, *inputs[1:])

    def window(self, shape: Shape) -> Window:
        """Of a key without arrays."""
        items, parts = [item for item in self.pattern if item is not None], []
        for item in items:
            if item is Ellipsis:
                parts += [slice(None)] * (len(shape) - len(items) + 1)
            else:
                parts.append(slice(*item) if type(item) is tuple else slice(item, item + 1))
        return sliced(shape, parts)


class AddAtKey(_Keyed):
    """Zeros, to whose selected elements the input is added, as often as they are selected."""

    whole: Ints

    def shapes(self, *_: Shape) -> Shape:
        return self.whole

    def compute(self, data: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        key = numpy_key(self.pattern, indices)
        if not indices:
            result = np.zeros(self.whole, working_dtype(data.dtype))
            result[key] = data
            return result
        count, axes = np.broadcast(*indices).size, self._indexed_run()
        outer, inner = math.prod(self.whole[: axes.start]), math.prod(self.whole[axes.stop :])
        if axes.stop and 0 < data.size == outer * count * inner:  # the other axes are taken whole
            sizes = self.whole[axes]
            positions = np.ravel_multi_index(indices, sizes, "wrap").reshape(count)
            return scatter_add(data.reshape(outer, count, inner), positions, math.prod(sizes))
        result = np.zeros(self.whole, summing_dtype(data.dtype, count))
        np.add.at(result, key, data.astype(result.dtype, copy=False))
        return result

    def _indexed_run(self) -> slice:
        """The axes that arrays index, if they are adjacent and the rest are sliced in order."""
        first, count = self.pattern.index(INDEX), self.pattern.count(INDEX)
        others = self.pattern[:first] + self.pattern[first + count :]
        if not all(item is Ellipsis or (type(item) is tuple and item[2] == 1) for item in others):
            return slice(0, 0)
        if Ellipsis in self.pattern[:first]:
            first += len(self.whole) - len(self.pattern)
        return slice(first, first + count)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Operand:
        return self.select(F, grad, inputs[1:])


class Overwrite(ShapeOfFirstInput, _Keyed):
    """A copy of `data` whose selected elements are `value`, broadcast."""

    inputs = ("data", "value")

    def compute(self, data: np.ndarray, value: np.ndarray, *indices: np.ndarray) -> np.ndarray:
        result = data.copy()
        result[numpy_key(self.pattern, indices)] = value
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        data, value, *indices = inputs

        def of_value() -> Operand:
            found = self.select(F, grad, indices)
            if indices and found.size:  # of the values that go to one place, only one stays
                tickets = F._iota(length=found.size, dtype=float64).reshape(found.shape)
                kept = F(self, F.constant(0, data.shape, float64), tickets, *indices)
                found = found.masked(
                    self.select(F, kept, indices).equals(tickets).astype(found.dtype)
                )
            return found.sum_to(value.shape)

        return [lambda: F(self, grad, F.constant(0, (), grad.dtype), *indices), of_value]
