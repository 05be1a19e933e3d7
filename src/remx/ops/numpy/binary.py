"""mx.np's functions of two arrays, or of an array and a number.

Each converts its arguments to one dtype, and is then an operator of `ops/tensor/binary.py`.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from remx.core.dtypes import DType, float32, float64, int64, is_floating, working_dtype
from remx.core.quiet import quietly
from remx.core.sizes.symbols import computed
from remx.core.types import TensorType
from remx.graph.attributes import Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.op import find_op
from remx.graph.scalars import RoundsScalars
from remx.ops.common_rules import BoolResult, NoGradient
from remx.ops.numpy.promotion import NumpyOp, fractional, promoted, promoted_by_scalar
from remx.ops.numpy.unary import check_bits
from remx.ops.primitives.elementwise import NUMPY_MATH, Elementwise, Math, Number
from remx.ops.tensor.binary import row, share

# Gives the result's dtype from the one that the arguments have in common.
Rule = Callable[[DType], Any]


class _OfTwo(NumpyOp, Elementwise):
    inputs = own_dtype = ("lhs", "rhs")
    broadcasts = True


class _WithNumber(NumpyOp, Elementwise):
    scalar: Scalar = 1.0
    # Whether the number counts as an integer, and so leaves an integer array's dtype alone.
    is_int: bool = True


class Arithmetic(_OfTwo):
    plain: ClassVar[Any]
    rule: ClassVar[Rule | None]
    # As in MXNet, a remainder of integers has no gradient.
    flat_on_integers: ClassVar[bool] = False

    def dtypes(self, shared: None, lhs: DType | None, rhs: DType | None) -> Any:
        if lhs is None or rhs is None:
            return None
        rule = type(self).rule
        return rule(promoted(lhs, rhs)) if rule else promoted(lhs, rhs)

    def formula(self, m: Math, lhs: Number, rhs: Number) -> Number:
        return self.plain.formula(m, lhs, rhs)

    def shortcut(self, types: Sequence[TensorType]) -> Callable[..., Any] | None:
        return self.plain.shortcut(types) if types[0].dtype == types[1].dtype else None

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> Any:
        dtype = self.dtypes(None, lhs.dtype, rhs.dtype)
        return self.plain.compute(lhs.astype(dtype, copy=False), rhs.astype(dtype, copy=False))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        if self.flat_on_integers and not is_floating(output.dtype):
            return None
        return self.plain.gradient(F, grad, output, *[x.astype(output.dtype) for x in inputs])

    def expand(self, F: Emitter, lhs: Operand, rhs: Operand) -> Any:
        dtype = self.dtypes(None, lhs.dtype, rhs.dtype)
        return F(self.plain, lhs.astype(dtype), rhs.astype(dtype))


class ScalarArithmetic(_WithNumber):
    prototype: ClassVar[Any]
    rule: ClassVar[Rule | None]

    def plain(self) -> Any:
        return self.prototype.with_scalars(self.scalar)

    def dtypes(self, shared: DType | None, data: DType | None) -> Any:
        rule = type(self).rule
        if shared is None:
            return None
        return rule(shared) if rule else promoted_by_scalar(shared, self.is_int)

    def formula(self, m: Math, data: Number) -> Number:
        return type(self.prototype).formula(self, m, data)

    def compute(self, data: np.ndarray) -> Any:
        if data.dtype is float32 or data.dtype is float64:
            return self.formula(NUMPY_MATH, data)
        return self.plain().compute(data.astype(self.dtypes(data.dtype, None), copy=False))

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Any:
        return self.plain().gradient(F, grad, output, data.astype(output.dtype))

    def expand(self, F: Emitter, data: Operand) -> Any:
        return F(self.plain(), data.astype(self.dtypes(data.dtype, None)))


def _subclass(base: type, name: str, words: str | None, **members: Any) -> None:
    type(name, (base,), {"__doc__": words, "__module__": __name__, "names": (name,), **members})


def _arithmetic(name: str, pair: str, stem: str, rule: Rule | None = None, **traits: Any) -> None:
    """From the broadcasting operator `pair`, `_{stem}_scalar` and any `_r{stem}_scalar`."""
    plain = find_op(pair)
    _subclass(Arithmetic, f"_npi_{name}", plain.__doc__, plain=plain(), rule=rule, **traits)
    for side in ("", "r") if name in _ASYMMETRIC else ("",):
        plain = find_op(f"_{side}{stem}_scalar")
        title = f"_npi_{side}{name}_scalar"
        _subclass(ScalarArithmetic, title, plain.__doc__, prototype=plain(), rule=rule)


def _own(name: str, words: str, rule: Rule, formula: Any, derivatives: Any = None) -> None:
    """A function that mx.nd lacks."""
    names = (f"_broadcast_{name}", f"_{name}", f"_{name}_scalar", f"_r{name}_scalar")
    # A row without derivatives would be taken for a comparison, which keeps its number a float.
    row(words, *names, formula, derivatives or (_flat, _flat), internal=True)
    _arithmetic(name, names[0], name, rule)


def _flat(F: Emitter, grad: Operand, *_: Any) -> Operand:
    return F.constant(0, grad.shape, grad.dtype)


def _of_number(function: np.ufunc, number: float) -> float:
    return float(quietly(function, number))


def _exp2(F: Emitter, exponent: Any) -> Any:
    if isinstance(exponent, Operand):
        return F._rpower_scalar(exponent, scalar=2)
    return computed(_of_number, np.exp2, exponent)


def _sign(F: Emitter, x: Any) -> Any:
    return F.sign(x) if isinstance(x, Operand) else computed(_of_number, np.sign, x)


_ASYMMETRIC = ("subtract", "true_divide", "mod", "power", "arctan2", "copysign", "ldexp")
_arithmetic("add", "broadcast_add", "plus", precision="widest")
_arithmetic("subtract", "broadcast_sub", "minus", precision="widest")
_arithmetic("multiply", "broadcast_mul", "mul")
_arithmetic("true_divide", "broadcast_div", "div", fractional)
_arithmetic("hypot", "broadcast_hypot", "hypot", fractional)
_arithmetic("mod", "broadcast_mod", "mod", flat_on_integers=True)
for _name in ("power", "maximum", "minimum"):
    _arithmetic(_name, f"broadcast_{_name}", _name)

# fmt: off
_own("arctan2", "The angle of the point with the ordinate {} and the abscissa {}", fractional,
     lambda m, a, b: m.arctan2(a, b),
     (lambda F, g, y, a, b: g.masked(share(b, a * a + b * b)),
      lambda F, g, y, a, b: g.masked(share(-a, a * a + b * b))))
_own("copysign", "The size of {} with the sign of {}", lambda dtype: dtype,
     lambda m, a, b: m.copysign(a, b),
     (lambda F, g, y, a, b: g.masked(F.sign(y) * _sign(F, a)), _flat))
_own("ldexp", "{} times 2 to the power {}", fractional, lambda m, a, b: a * m.exp2(b),
     (lambda F, g, y, a, b: g * _exp2(F, b), lambda F, g, y, a, b: g * y * math.log(2)))
_own("lcm", "The least common multiple of {} and {}", check_bits, lambda m, a, b: m.lcm(a, b))
_own("bitwise_and", "The bits set in both {} and {}", check_bits,
     lambda m, a, b: m.bitwise_and(a, b))
_own("bitwise_or", "The bits set in {} or {}", check_bits, lambda m, a, b: m.bitwise_or(a, b))
_own("bitwise_xor", "The bits that differ between {} and {}", check_bits,
     lambda m, a, b: m.bitwise_xor(a, b))
# fmt: on


class _Comparing(BoolResult, NoGradient, Elementwise):
    relation: ClassVar[Any]

    def shortcut(self, types: Sequence[TensorType]) -> None:
        return None


class Comparison(_Comparing, _OfTwo):
    def formula(self, m: Math, lhs: Number, rhs: Number) -> Number:
        return self.relation(lhs, rhs)

    def compute(self, lhs: np.ndarray, rhs: np.ndarray) -> Any:
        if lhs.dtype != rhs.dtype:  # in a dtype that holds both, which `promoted` need not be
            dtype = np.promote_types(working_dtype(lhs.dtype), working_dtype(rhs.dtype))
            lhs, rhs = lhs.astype(dtype, copy=False), rhs.astype(dtype, copy=False)
        return self.relation(lhs, rhs)


class ScalarComparison(_Comparing, _WithNumber, RoundsScalars):
    rounds_out_of_range = True

    def integer_formula(self, m: Math, data: Number) -> Number:
        if data.dtype == int64:  # the number's value decides what they are compared as
            raise NotImplementedError
        return self.formula(m, data)

    def formula(self, m: Math, data: Number) -> Number:
        return self.relation(data, self.scalar)

    def compute(self, data: np.ndarray) -> Any:
        if is_floating(data.dtype):
            return self.relation(data, data.dtype.type(self.scalar))
        # Through a double, a whole number would equal its neighbours beyond 2**53.
        is_whole = abs(self.scalar) < 2**63 and self.scalar == int(self.scalar)
        return self.relation(data, (np.int64 if is_whole else np.float64)(self.scalar))


for _name, _words, _relation in (
    ("equal", "equals", operator.eq),
    ("not_equal", "differs from", operator.ne),
    ("greater", "is above", operator.gt),
    ("greater_equal", "is at least", operator.ge),
    ("less", "is below", operator.lt),
    ("less_equal", "is at most", operator.le),
):
    _define = partial(_subclass, relation=staticmethod(_relation))
    _define(Comparison, f"_npi_{_name}", f"Whether lhs {_words} rhs, broadcast.")
    _define(ScalarComparison, f"_npi_{_name}_scalar", f"Whether data {_words} scalar.")
