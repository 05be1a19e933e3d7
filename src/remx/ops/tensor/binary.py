"""Functions of two arrays. One row gives the broadcasting, same-shape and scalar operators."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64
from remx.core.quiet import quietly
from remx.core.sizes.symbols import computed
from remx.core.types import CSR, DENSE, ROW_SPARSE, TensorType
from remx.graph.attributes import Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.scalars import RoundsScalars
from remx.ops.primitives.elementwise import NUMPY_MATH, Elementwise, Math, Number, define

# Gets F, the incoming gradient, the result and both arguments, of which one may be a number.
Derivative = Callable[..., Operand]

_MIXED = ((ROW_SPARSE, DENSE), (DENSE, ROW_SPARSE), (CSR, DENSE), (DENSE, CSR))


class Binary(Elementwise):
    inputs = ("lhs", "rhs")
    # The formula for integers, where it differs.
    on_integers: ClassVar[Callable[..., Any] | None] = None
    # The formula as one call of NumPy's, if it is one.
    ufunc: ClassVar[Any] = None

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        general = super().shortcut(types)
        return general and (self.ufunc or general)

    def integer_formula(self, m: Math, lhs: Number, rhs: Number) -> Number:
        return (self.on_integers or self.formula)(m, lhs, rhs)

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> np.ndarray:
        if lhs.dtype.kind == "b":
            lhs, rhs = lhs.astype(np.int32), rhs.astype(np.int32)
        if lhs.dtype.kind in "iu":
            return self.integer_formula(NUMPY_MATH, lhs, rhs)
        return super().compute(lhs, rhs)


class WithScalar(Elementwise, RoundsScalars):
    scalar: Scalar = 1.0
    # Written by MXNet's front end; the array's dtype alone decides the result's.
    is_int: bool = True

    # The operator on two arrays, and whether the scalar is its left argument.
    pairwise: ClassVar[Binary]
    reflected: ClassVar[bool]

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        dtype = types[0].dtype
        if dtype not in (float32, float64) or not 1e-30 < abs(self.scalar) < 2**53:
            return super().shortcut(types)
        # NumPy would convert a Python number at every call, which takes as long as the rest.
        scalar, ufunc = np.array(self.scalar, dtype), self.pairwise.ufunc
        if ufunc and (self.reflected or ufunc in (np.add, np.multiply)):
            return partial(ufunc, scalar)
        return partial(self.with_scalars(scalar).formula, NUMPY_MATH)

    def compute(self, data: np.ndarray) -> np.ndarray:
        if data.dtype is float32 or data.dtype is float64:
            return self.formula(NUMPY_MATH, data)
        if data.dtype.kind not in "iub":
            return Elementwise.compute(self.for_dtype(data.dtype), data)
        other = _as_integer(self.scalar, data.dtype.name)
        return self.pairwise.compute(*((other, data) if self.reflected else (data, other)))

    def integer_scalars(self, dtype: DType) -> Any:
        return [computed(_integer_word, self.scalar, dtype.name)]

    def integer_formula(self, m: Math, data: Number) -> Number:
        pair = (self.scalar, data) if self.reflected else (data, self.scalar)
        return self.pairwise.integer_formula(m, *pair)


def _as_integer(scalar: float, dtype: str) -> np.ndarray:
    """As in MXNet, a scalar takes the array's dtype first: an integer array times 0.5 is 0."""
    return np.asarray(scalar).astype(np.int64).astype(np.int32 if dtype == "bool" else dtype)


def _integer_word(scalar: float, dtype: str) -> int:
    return int(quietly(_as_integer, scalar, dtype))


class ScalarComparison(WithScalar):
    rounds_out_of_range = True
    integer_scalars = Elementwise.integer_scalars
    integer_formula = Elementwise.integer_formula

    def compute(self, data: np.ndarray) -> np.ndarray:
        return Elementwise.compute(self.for_dtype(data.dtype), data)


def row(
    summary: str,
    broadcasting: str,
    same_shape: str,
    with_scalar: str,
    reflected: str,
    formula: Callable[[Math, Number, Number], Number],
    derivatives: tuple[Derivative, Derivative] | None = None,
    on_integers: Callable[..., Any] | None = None,
    sparse: str = "",
    internal: bool = False,
    **traits: Any,
) -> None:
    """`sparse` lists the forms that keep sparse arrays sparse, as they do in MXNet.

    They are "pair" and "scalar"; "scaled" for a csr matrix with a dense rhs that broadcasts; and
    "masked" for any sparse array with a dense one of its shape.
    """

    def gradient(F: Emitter, g: Operand, y: Operand, a: Operand, b: Operand) -> Any:
        return derivatives and [
            lambda: derivatives[0](F, g, y, a, b).sum_to(a.shape),
            lambda: derivatives[1](F, g, y, a, b).sum_to(b.shape),
        ]

    exact = {"on_integers": on_integers and staticmethod(on_integers), "internal": internal}
    exact |= traits
    words = summary.format("lhs", "rhs")
    spread = exact | {"broadcasts": True, "masked": [(CSR, DENSE)] if "scaled" in sparse else ()}
    define(Binary, broadcasting, f"{words}, broadcast.", formula, gradient, **spread)
    alike = exact | {"keeps_sparse": "pair" in sparse, "masked": _MIXED * ("masked" in sparse)}
    pairwise = define(Binary, same_shape, f"{words}, for equal shapes.", formula, gradient, **alike)

    def scalar_form(names: str, left: bool) -> None:
        def ordered(op: WithScalar, x: Any) -> tuple[Any, Any]:
            return (op.scalar, x) if left else (x, op.scalar)

        def scalar_gradient(op: WithScalar, F: Emitter, g: Operand, y: Operand, x: Operand) -> Any:
            return derivatives and derivatives[left](F, g, y, *ordered(op, x))

        members = {
            "__doc__": summary.format(*(("scalar", "data") if left else ("data", "scalar"))) + ".",
            "names": tuple(names.split()),
            "pairwise": pairwise(),
            "reflected": left,
            "internal": internal,
            "is_special": pairwise.is_special,
            "keeps_sparse": "scalar" in sparse,
            "formula": (lambda op, m, x: formula(m, op.scalar, x))
            if left
            else (lambda op, m, x: formula(m, x, op.scalar)),
            "gradient": scalar_gradient,
        }
        type(names.split()[0], (WithScalar if derivatives else ScalarComparison,), members)

    scalar_form(with_scalar, left=False)
    if reflected:
        scalar_form(reflected, left=True)


def _divide_towards_zero(m: Math, a: Number, b: Number) -> Number:
    return (a - m.fmod(a, b)) // b


def _integer_power(m: Math, a: Number, b: Number) -> Number:
    # NumPy refuses negative exponents; their results are fractions, which truncate to 0.
    return m.where((b < 0) & (m.abs(a) != 1), 0, m.power(a, m.abs(b)))


def _log(F: Emitter, base: Any) -> Any:
    return F.log(base) if isinstance(base, Operand) else computed(_log_of_number, base)


def _log_of_number(base: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.log(base))


def _by_divisor(F: Emitter, g: Operand, y: Operand, a: Any, b: Operand) -> Operand:
    return g.masked(-F.floor(a / b).unless(b.equals(0)))


def _by_dividend(F: Emitter, g: Operand, y: Operand, a: Operand, b: Any) -> Operand:
    return g.unless(b.equals(0)) if isinstance(b, Operand) else g if b else g.masked(0)


def share(part: Any, whole: Operand) -> Operand:
    """part / whole, and 0 where both are 0: the slope of a length at the origin."""
    return part / (whole + whole.equals(0))


# fmt: off
row("{} + {}", "broadcast_add broadcast_plus", "elemwise_add _add _plus _Plus _grad_add",
    "_plus_scalar _PlusScalar", "",
    lambda m, a, b: a + b, (lambda F, g, y, a, b: g, lambda F, g, y, a, b: g),
    sparse="pair scalar", precision="widest", commutes=True, ufunc=np.add)
row("{} - {}", "broadcast_sub broadcast_minus", "elemwise_sub _sub _minus _Minus",
    "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar",
    lambda m, a, b: a - b, (lambda F, g, y, a, b: g, lambda F, g, y, a, b: -g),
    sparse="pair scalar", precision="widest", ufunc=np.subtract)
row("{} * {}", "broadcast_mul", "elemwise_mul _mul _Mul", "_mul_scalar _MulScalar", "",
    lambda m, a, b: a * b, (lambda F, g, y, a, b: g * b, lambda F, g, y, a, b: g * a),
    sparse="pair scalar scaled masked", ufunc=np.multiply)
row("{} / {}", "broadcast_div", "elemwise_div _div _Div",
    "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar",
    lambda m, a, b: a / b, (lambda F, g, y, a, b: g / b, lambda F, g, y, a, b: -g * y / b),
    _divide_towards_zero, sparse="scalar scaled", ufunc=np.divide)
row("{0} modulo {1}, with the sign of {1}, or 0 where that is 0", "broadcast_mod", "_mod _Mod",
    "_mod_scalar _ModScalar", "_rmod_scalar _RModScalar",
    lambda m, a, b: m.where(b == 0, 0, m.mod(a, b)),
    (_by_dividend, _by_divisor), is_special=True)
row("{} to the power {}", "broadcast_power", "_power _Power",
    "_power_scalar _PowerScalar", "_rpower_scalar _RPowerScalar",
    lambda m, a, b: m.power(a, b),
    (lambda F, g, y, a, b: (g * a ** (b - 1)).masked(b),
     lambda F, g, y, a, b: (g * _log(F, a)).masked(y)),
    _integer_power)
row("The greater of {} and {}", "broadcast_maximum", "_maximum _Maximum",
    "_maximum_scalar _MaximumScalar", "",
    lambda m, a, b: m.maximum(a, b),
    (lambda F, g, y, a, b: g.masked(a >= b), lambda F, g, y, a, b: g.masked(a < b)), sparse="pair")
row("The lesser of {} and {}", "broadcast_minimum", "_minimum _Minimum",
    "_minimum_scalar _MinimumScalar", "",
    lambda m, a, b: m.minimum(a, b),
    (lambda F, g, y, a, b: g.masked(a <= b), lambda F, g, y, a, b: g.masked(a > b)), sparse="pair")
row("The hypotenuse over {} and {}", "broadcast_hypot", "_hypot _Hypot",
    "_hypot_scalar _HypotScalar", "",
    lambda m, a, b: m.hypot(a, b),
    (lambda F, g, y, a, b: g.masked(share(a, y)), lambda F, g, y, a, b: g.masked(share(b, y))),
    sparse="pair")

for _name, _sign, _formula in (
    ("equal", "==", lambda m, a, b: a == b),
    ("not_equal", "!=", lambda m, a, b: a != b),
    ("greater", ">", lambda m, a, b: a > b),
    ("greater_equal", ">=", lambda m, a, b: a >= b),
    ("lesser", "<", lambda m, a, b: a < b),
    ("lesser_equal", "<=", lambda m, a, b: a <= b),
    ("logical_and", "and", lambda m, a, b: (a != 0) & (b != 0)),
    ("logical_or", "or", lambda m, a, b: (a != 0) | (b != 0)),
    ("logical_xor", "xor", lambda m, a, b: (a != 0) ^ (b != 0)),
):
    _old = _name.title()
    row(f"1 where {{}} {_sign} {{}}, otherwise 0", f"broadcast_{_name}", f"_{_name} _{_old}",
        f"_{_name}_scalar _{_old.replace('_', '')}Scalar", "", _formula,
        sparse="" if "logical" in _name else "scalar")
# fmt: on
