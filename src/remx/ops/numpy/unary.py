"""mx.np's functions of one array. Most are those of mx.nd, under other names and dtype rules."""

import math
from functools import partial
from typing import Any

import numpy as np

from remx.core.dtypes import DType, bool_, float64, is_floating, largest_finite
from remx.core.errors import MXNetError
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import find_op
from remx.ops.common_rules import BoolResult, NoGradient, ShapeOfData
from remx.ops.numpy.promotion import FractionalResult, NumpyOp
from remx.ops.primitives.elementwise import Elementwise, Math, Number, define
from remx.ops.tensor.pointwise import Clip
from remx.ops.tensor.unary import Unary


class _OfOne(NumpyOp, Elementwise):
    inputs = ("x",)
    keeps_sparse = False


class _Fractional(FractionalResult, _OfOne):
    """Takes integers as floats, rather than truncate its results."""

    def compute(self, x: np.ndarray) -> Any:
        return super().compute(x if is_floating(x.dtype) else x.astype(float64))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, x: Operand) -> Any:
        return super().gradient(F, grad, output, x.astype(output.dtype))


class _Rounding(_OfOne):
    def compute(self, x: np.ndarray) -> Any:
        return super().compute(x) if is_floating(x.dtype) else x


class _Predicate(BoolResult, _OfOne):
    """Tells something of each element."""


def _derive(base: type[_OfOne], name: str, *names: str) -> None:
    plain, names = find_op(name), names or (f"_npi_{name}",)
    members = {"__doc__": plain.__doc__, "__module__": __name__, "names": names}
    type(names[0], (base, plain), members)


_derive(_OfOne, "abs", "_npi_absolute", "_npi_abs")
for _base, _names in (
    (_OfOne, "negative sign square reciprocal"),
    (_Rounding, "ceil floor trunc fix"),
    (_Predicate, "logical_not"),
    (_Fractional, "sqrt cbrt exp expm1 log log2 log10 log1p degrees radians"),
    (_Fractional, "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"),
):
    for _name in _names.split():
        _derive(_base, _name)

_predicate = partial(define, _Predicate, gradient=None)
_predicate("_npi_isnan", "Whether x is NaN.", lambda m, x: m.isnan(x))
_predicate("_npi_isinf", "Whether x is infinite.", lambda m, x: m.isinf(x))
_predicate("_npi_isfinite", "Whether x is neither infinite nor NaN.", lambda m, x: m.isfinite(x))
_predicate("_npi_isposinf", "Whether x is positive infinity.", lambda m, x: x == math.inf)
_predicate("_npi_isneginf", "Whether x is negative infinity.", lambda m, x: x == -math.inf)


class Rint(NoGradient, _Rounding, Unary):
    """The nearest integer; halves go to the even one."""

    names = ("_npi_rint",)

    def formula(self, m: Math, x: Number) -> Number:
        return m.rint(x)


class Around(NoGradient, _OfOne):
    """x rounded to `decimals` places, which may be negative; halves go to the even digit."""

    names = ("_npi_around",)
    decimals: int = 0

    def formula(self, m: Math, x: Number) -> Number:
        return m.around(x, self.decimals)

    def compute(self, x: np.ndarray) -> Any:
        return super().compute(x.astype(np.uint8) if x.dtype == bool_ else x)


def check_bits(dtype: DType | None) -> DType | None:
    if dtype is not None and is_floating(dtype):
        raise MXNetError(f"it needs integers or booleans, not {dtype}")
    return dtype


class BitwiseNot(NoGradient, _OfOne):
    """Each integer with its bits inverted, or each boolean negated."""

    names = ("_npi_bitwise_not",)

    def dtypes(self, shared: DType | None, x: DType | None) -> DType | None:
        return check_bits(shared)

    def formula(self, m: Math, x: Number) -> Number:
        return m.invert(x)


class NanToNum(NumpyOp, ShapeOfData):
    """Replaces NaN and the infinities; by default with 0 and the dtype's extreme finite values."""

    names = ("_npi_nan_to_num",)
    # Without it, the front end writes the result back into the input.
    copy: bool = True
    nan: float = 0.0
    posinf: float | None = None
    neginf: float | None = None

    def expand(self, F: Emitter, data: Operand) -> Operand:
        if not is_floating(data.dtype):
            return F._copy(data)
        largest = largest_finite(data.dtype)
        high = largest if self.posinf is None else self.posinf
        low = -largest if self.neginf is None else self.neginf
        result = F._select(data.equals(data), data, F.constant(self.nan, (), data.dtype))
        for infinity, value in [(math.inf, high), (-math.inf, low)]:
            result = F._select(data.equals(infinity), F.constant(value, (), data.dtype), result)
        return result

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F._select(data.equals(output), grad, F.constant(0, (), grad.dtype))


class NumpyClip(NumpyOp, Clip):
    """Limits every element to the range from a_min to a_max."""

    names = ("_npi_clip",)
    keeps_sparse = False
