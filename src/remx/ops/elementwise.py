"""What elementwise operators share: one formula, which NumPy evaluates and backends compile."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import float32, float64, working_dtype
from remx.core.types import Shape, TensorType, broadcast_shapes, same_shape
from remx.graph.op import Op

# The `m` of a formula, and its arguments: NumPy's functions and arrays, or a backend's vectors.
Math = Any
Number = Any


class _NumpyMath:
    """NumPy's functions by name, and SciPy's special functions under `m.special`."""

    def __getattr__(self, name: str) -> Any:
        if name == "special":
            import scipy.special

            return scipy.special
        return vars(self).setdefault(name, getattr(np, name))


NUMPY_MATH = _NumpyMath()


class Elementwise(Op):
    """Each output element depends only on the input elements at its position."""

    # Whether inputs of different shapes are broadcast together, or refused.
    broadcasts: ClassVar[bool] = False

    def formula(self, *arguments: Any, **_: Any) -> Any:
        """`formula(m, *inputs)`: one result, or a tuple, from arithmetic and functions of `m`.

        It may not branch on inputs or Scalar attributes, since they may be symbolic: use `m.where`.
        """
        raise NotImplementedError

    def shapes(self, *inputs: Shape) -> Any:
        shape: Any = inputs[0]
        for other in inputs[1:]:
            shape = broadcast_shapes(shape, other) if self.broadcasts else same_shape(shape, other)
        return [shape] * len(self.output_names())

    def implied_shapes(
        self, inputs: Sequence[Shape | None], outputs: Sequence[Shape | None]
    ) -> Mapping[str, Shape | None]:
        if self.broadcasts:
            return {}
        shape = None
        for other in (*inputs, *outputs):
            shape = same_shape(shape, other)
        return dict.fromkeys(self.input_names(), shape)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        is_plain = all(type_.dtype in (float32, float64) for type_ in types)
        return partial(self.formula, NUMPY_MATH) if is_plain else None

    def compute(self, *inputs: np.ndarray) -> Any:
        if inputs[0].itemsize == 2:
            inputs = tuple(x.astype(working_dtype(x.dtype), copy=False) for x in inputs)
        return self.formula(NUMPY_MATH, *inputs)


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


def sigmoid(m: Math, x: Number) -> Number:
    return 1 / (1 + m.exp(-x))


def softplus(m: Math, x: Number) -> Number:
    # log(1 + exp(x)) overflows for large x.
    return m.maximum(x, 0) + m.log1p(m.exp(-m.abs(x)))
