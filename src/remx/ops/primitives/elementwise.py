"""What elementwise operators share: one formula, which NumPy evaluates and backends compile."""

from collections.abc import Callable, Collection, Sequence
from functools import partial, reduce
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, working_dtype
from remx.core.quiet import quietly
from remx.core.sparse import Compressed, Stored, densified, merged_keys
from remx.core.types import (
    CSR,
    DENSE,
    Implied,
    Shape,
    Shapes,
    TensorType,
    broadcast_shapes,
    same_shape,
)
from remx.graph.op import Op
from remx.ops.primitives import direct

# The `m` of a formula, and its arguments: NumPy's functions and arrays, or a backend's vectors.
Math = Any
Number = Any


class _NumpyMath:
    """NumPy's functions by name, and SciPy's special functions under `m.special`."""

    # For arguments from 0 to 1, for which a backend may have a shorter way.
    log1p_of_fraction = np.log1p

    @staticmethod
    def sigmoid(x: Number) -> Number:
        return 1 / (1 + np.exp(-x))

    @staticmethod
    def power(x: Any, y: Any) -> Number:
        """`np.power` takes twenty times as long for a square, and its gradient, as a product does."""
        is_plain = isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.size > 64
        if is_plain and np.ndim(y) == 0 and y in (1, 2):
            return x * (x if y == 2 else 1)
        return np.power(x, y)

    def __getattr__(self, name: str) -> Any:
        if name == "special":
            import scipy.special

            return scipy.special
        return vars(self).setdefault(name, getattr(np, name))


NUMPY_MATH = _NumpyMath()


class Elementwise(Op):
    """Each output element depends only on the input elements at its position."""

    memory_bound = hoistable = True
    # Whether inputs of different shapes are broadcast together, or refused.
    broadcasts: ClassVar[bool] = False
    # The order of its inputs makes no difference.
    commutes: ClassVar[bool] = False
    # It only limits its input to a range, so that input may as well be rounded afterwards.
    clamps: ClassVar[bool] = False
    # Its formula means the same if integer inputs are first made float32.
    reads_as_float: ClassVar[bool] = False
    # NumPy or SciPy takes so long over its formula that a kernel pays for far smaller arrays.
    is_special: ClassVar[bool] = False
    # Its formula gives only values that an integer result can hold.
    saturates: ClassVar[bool] = False
    # No result is below zero.
    never_negative: ClassVar[bool] = False
    # It takes integers as int64.
    widens_integers: ClassVar[bool] = False
    # Inputs of one sparse storage type give that type, whenever the formula takes zeros to zero.
    keeps_sparse: ClassVar[bool] = False
    # Inputs' storage types for which it is computed only where the first sparse one has values.
    masked: ClassVar[Collection[tuple[str, ...]]] = ()

    def formula(self, *arguments: Any, **_: Any) -> Any:
        """`formula(m, *inputs)`: one result, or a tuple, from arithmetic and functions of `m`.

        It may not branch on inputs or Scalar attributes, since they may be symbolic: use `m.where`.
        """
        raise NotImplementedError

    def integer_formula(self, m: Math, *inputs: Number) -> Any:
        """For integers, with `integer_scalars`. A backend compiles it if it stays within them."""
        return self.formula(m, *inputs)

    def integer_scalars(self, dtype: DType) -> Sequence[int] | None:
        """What the scalars become beside integers of this dtype, unless they stay floats."""
        return None

    def shapes(self, *inputs: Shape) -> Any:
        shape: Any = inputs[0]
        for other in inputs[1:]:
            shape = broadcast_shapes(shape, other) if self.broadcasts else same_shape(shape, other)
        return [shape] * len(self.output_names())

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        if self.broadcasts:
            return {}
        shape = reduce(same_shape, (*inputs, *outputs))
        return dict.fromkeys(self.input_names(), shape)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        is_plain = all(type_.dtype in (float32, float64) for type_ in types)
        return partial(self.formula, NUMPY_MATH) if is_plain else None

    def compute(self, *inputs: np.ndarray) -> Any:
        if inputs[0].itemsize == 2:
            inputs = tuple(x.astype(working_dtype(x.dtype), copy=False) for x in inputs)
        return self.formula(NUMPY_MATH, *inputs)

    def stypes(self, *inputs: str) -> str:
        if inputs in self.masked:
            return next(stype for stype in inputs if stype != DENSE)
        if self.keeps_sparse and len(set(inputs)) == 1 and inputs[0] != DENSE:
            return inputs[0] if self._keeps_zero(len(inputs), float64) else DENSE
        return DENSE

    def _keeps_zero(self, count: int, dtype: Any) -> bool:
        return not np.any(quietly(self.compute, *[np.zeros(1, dtype)] * count))

    def keeps_samples_apart(self, rank: int) -> bool:
        return True

    def compute_sparse(self, *inputs: Stored) -> Any:
        stypes = tuple(getattr(x, "stype", DENSE) for x in inputs)
        if self.stypes(*stypes) == DENSE:
            return NotImplemented
        sparse = [x for x in inputs if isinstance(x, Compressed)]
        first = sparse[0]
        if stypes in self.masked:
            if first.shape != self.shapes(*[x.shape for x in inputs])[0]:
                return NotImplemented
            return first._replace(values=self.compute(*[_beside(x, first) for x in inputs]))
        if not self._keeps_zero(len(inputs), first.values.dtype):  # integers truncate a scalar
            return NotImplemented
        if len(sparse) == 1:
            return first._replace(values=self.compute(first.values))
        if stypes == (CSR, CSR) and all(
            x.values.dtype == float32 and x.values.size for x in sparse
        ):
            found = direct.kernels().aligned(*sparse) if first.shape == sparse[1].shape else None
            if found:
                return found[0]._replace(values=self.compute(found[0].values, found[1]))
        keys, slots = merged_keys(sparse)
        spread = [np.zeros((len(keys), *x.values.shape[1:]), x.values.dtype) for x in sparse]
        for x, own in zip(sparse, spread):
            own[slots[: len(x.values)]], slots = x.values, slots[len(x.values) :]
        return first.with_keys(keys, self.compute(*spread))


def _beside(value: Stored, pattern: Compressed) -> np.ndarray:
    """A value's elements, after broadcasting, in the places that `pattern` stores."""
    if value is pattern:
        return pattern.values
    if isinstance(value, Compressed) and (value.stype, value.shape) == (
        pattern.stype,
        pattern.shape,
    ):
        return value.at(pattern.keys())
    return np.broadcast_to(densified(value), pattern.shape)[pattern.places()]


def define(
    base: type[Elementwise],
    names: str,
    summary: str,
    formula: Callable[..., Any],
    gradient: Callable[..., Any] | None,
    **traits: Any,
) -> Any:
    """Turns a row of a table into an operator. Without a gradient, the gradient is zero."""
    members = {
        "__doc__": summary,
        "__module__": base.__module__,
        "names": tuple(names.split()),
        "formula": staticmethod(formula),
        "gradient": staticmethod(gradient or (lambda *_: None)),
    }
    return type(names.split()[0], (base,), members | traits)


def softplus(m: Math, x: Number) -> Number:
    # log(1 + exp(x)) overflows for large x.
    return m.maximum(x, 0) + m.log1p_of_fraction(m.exp(-m.abs(x)))
