"""The emitter that converters write to. It computes at once what follows from known operands.

Those may hold symbolic sizes, so a model's arithmetic on shapes becomes the compiler's, and leaves
nothing in the Plan.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import DType, as_dtype
from remx.core.sizes.symbols import Symbolic, computed, is_symbolic, symbols_in
from remx.core.types import Shape, TensorType
from remx.formats.onnx.importing.traced import Deferred, OpenSize, Traced, elements, is_open
from remx.graph.emitter import Emitter
from remx.graph.evaluate import compute, conform
from remx.graph.op import Op
from remx.graph.rules import output_types

# A result is not computed ahead if it has so many more elements than its operands.
_MOST_GROWTH = 1024
# These only move the elements of their first inputs, so their kernels also move sizes.
_MOVING = {"Concat": slice(None), "slice": slice(1), "take": slice(1), "tile": slice(1)}


def _quotient(a: Any, b: Any) -> Any:
    """Rounded towards zero."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


# On integers. Unlike a kernel, these keep what the compiler knows of a size, such as its factors.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "broadcast_add": operator.add,
    "broadcast_sub": operator.sub,
    "broadcast_mul": operator.mul,
    "broadcast_div": _quotient,
    "broadcast_mod": operator.mod,
    "broadcast_maximum": max,
    "broadcast_minimum": min,
    "broadcast_equal": operator.eq,
    "broadcast_greater": operator.gt,
    "broadcast_greater_equal": operator.ge,
    "broadcast_lesser": operator.lt,
    "broadcast_lesser_equal": operator.le,
    "negative": operator.neg,
    "_select": lambda condition, x, y: x if condition else y,
}


class Folder(Emitter):
    # Of the node that is being converted.
    opset, output_count = 0, 1
    input_dtypes: Sequence[Any] = ()

    def emit(self, op: Op, inputs: Sequence[Traced]) -> list[Traced]:
        """Applies an operator whose results are not known."""
        raise NotImplementedError

    def contents(self, x: Traced) -> np.ndarray:
        if x.value is None:
            raise Deferred
        return x.value

    def array(self, values: Any, dtype: Any = None) -> Traced:
        """A known tensor, of numbers or sizes."""
        values = np.asarray(values)
        dtype = as_dtype(values.dtype if dtype is None else dtype)
        if values.dtype != object or not any(
            isinstance(x, Symbolic | OpenSize) for x in values.flat
        ):
            values = conform(values, TensorType(values.shape, dtype))
        return Traced(self, values.shape, dtype, value=values)

    def constant(self, value: float, shape: Shape, dtype: DType) -> Any:
        return self.array(elements(value), dtype).broadcast_to(shape)

    def all(self, op: Op, *inputs: Any) -> Any:
        is_known = all(x.value is not None and not x.is_weight for x in inputs)
        return (is_known and self._folded(op, inputs)) or self.emit(op, inputs)

    def _folded(self, op: Op, inputs: Sequence[Traced]) -> list[Traced] | None:
        if op.is_random() or op.dynamic or is_open(op.key) or symbols_in(op):
            return None
        given = [x.type for x in inputs]
        types = output_types(op, given)
        most = sum(x.size for x in inputs) + _MOST_GROWTH
        if is_symbolic(tuple(types)) or sum(x.size for x in types) > most:
            return None
        values = [x.value for x in inputs]
        if all(x.is_constant for x in inputs):
            results = compute(op, values)
        elif (result := _on_sizes(op, inputs, types[0].dtype)) is not None:
            results = [result]
        elif any(is_open(x.tolist()) for x in values):
            raise Deferred
        else:
            flat = tuple(tuple(x.ravel().tolist()) for x in values)
            results = list(map(elements, computed(_on_numbers, op, tuple(given), flat)))
        return [self.array(np.reshape(x, t.shape), t.dtype) for x, t in zip(results, types)]


def _on_sizes(op: Op, inputs: Sequence[Traced], dtype: DType) -> Any:
    title, values = op.title(), [x.value for x in inputs]
    moved = _MOVING.get(title, slice(int(op.strided)))
    if inputs[moved] and all(x.is_constant for x in inputs[len(inputs[moved]) :]):
        values[moved] = [x.astype(object) for x in values[moved]]
        return elements(op.compute(*values))
    # A size is taken to fit in an int32.
    if not all(x.kind == "i" and x.itemsize >= 4 for x in (inputs[-1].dtype, dtype)):
        return None
    if title == "Cast":
        cast = np.frompyfunc(
            lambda x: np.int64(x).astype(dtype).item() if type(x) is int else x, 1, 1
        )
        return elements(cast(values[0]))
    if title == "prod" and inputs[0].ndim == 1:
        return elements(math.prod(values[0].tolist()))
    if title in _ARITHMETIC:
        return elements(np.frompyfunc(_ARITHMETIC[title], len(values), 1)(*values))
    return None


def _on_numbers(op: Op, given: Sequence[TensorType], flat: Sequence[Any]) -> Any:
    arrays = [np.array(x, type_.dtype).reshape(type_.shape) for x, type_ in zip(flat, given)]
    results = map(conform, compute(op, arrays), output_types(op, given))
    return tuple(tuple(x.ravel().tolist()) for x in results)
