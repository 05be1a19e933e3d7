"""Writes an elementwise operator by evaluating its formula on terms that add ONNX nodes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.core.dtypes import is_floating, working_dtype
from remx.formats.onnx import Inexpressible
from remx.formats.onnx.writer import Writer
from remx.graph.emitter import Operand, as_list
from remx.ops.primitives.elementwise import Elementwise
from remx.ops.tensor.binary import Binary, ScalarComparison, WithScalar
from remx.ops.tensor.pointwise import Clip
from remx.ops.tensor.unary import Unary

_BOOL = np.dtype(bool)
_REAL_FUNCTIONS = {
    **{name: name.title() for name in ("exp", "log", "sqrt", "erf")},
    **{name: name.title() for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
_PREDICATES = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
# The kernels whose treatment of integers is reproduced here.
_INTEGER_KERNELS = {kind.compute for kind in (Elementwise, Unary, Binary, ScalarComparison)}


def _operator(kind: str, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Term", *others: Any) -> "Term":
        return self.math.apply(kind, *((*others, self) if reflected else (self, *others)))

    return method


class Term:
    """A tensor in a formula."""

    # NumPy's scalars must leave arithmetic to the reflected methods.
    __array_ufunc__ = None

    def __init__(self, math: "OnnxMath", name: str, dtype: np.dtype) -> None:
        self.math = math
        self.name = name
        self.dtype = dtype

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", True)
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __eq__, __neg__, __invert__ = _operator("Equal"), _operator("Neg"), _operator("Not")
    __and__ = __rand__ = _operator("And")
    __or__ = __ror__ = _operator("Or")
    __xor__ = __rxor__ = _operator("Xor")

    def __ne__(self, other: Any) -> Any:
        return ~(self == other)

    def __bool__(self) -> bool:
        raise Inexpressible("its formula depends on the data")


class OnnxMath:
    """The `m` of a formula. Integers stay integers, and divide towards zero."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.special = self

    def name_as(self, x: Any, dtype: Any) -> str:
        if not isinstance(x, Term):
            return self.writer.constant(x, dtype)
        return x.name if x.dtype == dtype else self.writer.cast(x.name, dtype)

    @staticmethod
    def _common(operands: Sequence[Any]) -> np.dtype:
        dtype = np.result_type(_BOOL, *[x.dtype for x in operands if isinstance(x, Term)])
        numbers = [x for x in operands if not isinstance(x, Term | bool | np.bool_)]
        if not is_floating(dtype) and not all(float(x).is_integer() for x in numbers):
            return np.dtype(np.float64)
        return dtype

    def apply(self, kind: str, *operands: Any, **attributes: Any) -> Term:
        dtype = self._common(operands)
        if kind in ("And", "Or", "Xor", "Not"):
            if dtype != _BOOL:
                raise Inexpressible("it works on the bits of integers")
        elif kind in _REAL_FUNCTIONS.values() and not is_floating(dtype):
            dtype = np.dtype(np.float64)
        elif dtype == _BOOL:
            dtype = np.dtype(np.int32)
        name = self.writer.node(kind, *[self.name_as(x, dtype) for x in operands], **attributes)
        return Term(self, name, _BOOL if kind in _PREDICATES else dtype)

    def __getattr__(self, name: str) -> Callable[..., Term]:
        plain = {"abs": "Abs", "maximum": "Max", "minimum": "Min", "power": "Pow", "divide": "Div"}
        kind = _REAL_FUNCTIONS.get(name) or plain.get(name)
        if kind is None:
            raise Inexpressible(f"ONNX has no function {name}")

        def function(*operands: Any) -> Any:
            if any(isinstance(x, Term) for x in operands):
                return self.apply(kind, *operands)
            with np.errstate(all="ignore"):
                return math.erf(*operands) if name == "erf" else getattr(np, name)(*operands)

        return function

    def where(self, condition: Any, x: Any, y: Any) -> Any:
        if not isinstance(condition, Term):
            return x if condition else y
        dtype = self._common([x, y])
        dtype = np.dtype(np.int32) if dtype == _BOOL else dtype
        names = self.name_as(condition, _BOOL), self.name_as(x, dtype), self.name_as(y, dtype)
        return Term(self, self.writer.node("Where", *names), dtype)

    def sign(self, x: Term) -> Term:
        return self.where(x == x, self.apply("Sign", x), x)

    def floor(self, x: Term) -> Term:
        return self.apply("Floor", x) if is_floating(x.dtype) else x

    def ceil(self, x: Term) -> Term:
        return self.apply("Ceil", x) if is_floating(x.dtype) else x

    def trunc(self, x: Term) -> Term:
        return self.where(x < 0, self.ceil(x), self.floor(x))

    def rint(self, x: Term) -> Term:
        return self.apply("Round", x) if is_floating(x.dtype) else x

    def isnan(self, x: Term) -> Term:
        return x != x

    def isinf(self, x: Term) -> Term:
        return self.abs(x) == math.inf

    def isfinite(self, x: Term) -> Term:
        return self.abs(x) < math.inf

    def log2(self, x: Term) -> Term:
        return self.log(x) / math.log(2)

    def log10(self, x: Term) -> Term:
        return self.log(x) / math.log(10)

    def log1p(self, x: Term) -> Term:
        # The quotient cancels the rounding of 1 + x.
        total = 1 + x
        corrected = self.log(total) * (x / (total - 1))
        return self.where((total == 1) | (x == math.inf), x, corrected)

    log1p_of_fraction = log1p

    def expm1(self, x: Term) -> Term:
        # Equal to exp(x) - 1, without the cancellation near zero.
        return self.tanh(x * 0.5) * (self.exp(x) + 1)

    def cbrt(self, x: Term) -> Term:
        return self.sign(x) * self.abs(x) ** (1 / 3)

    def hypot(self, *sides: Any) -> Term:
        wide = np.dtype(np.float64)  # in which the squares do not overflow
        a, b = (Term(self, self.name_as(x, wide), wide) for x in sides)
        return self.sqrt(a * a + b * b)

    def mod(self, a: Any, b: Any) -> Term:
        if not is_floating(self._common([a, b])):
            return self.apply("Mod", a, self.where(b == 0, 1, b))
        rest = self.apply("Mod", a, b, fmod=1)
        return self.where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def write_formula(
    writer: Writer, op: Any, inputs: Sequence[Operand], dtypes: Sequence[Any]
) -> list[str]:
    m = OnnxMath(writer)
    if not all(is_floating(x.dtype) for x in inputs):
        op = _for_integers(op)
    terms = []
    for x in inputs:
        narrow = x.dtype.itemsize < 4 and not is_floating(x.dtype)
        wide = np.dtype(np.int32) if narrow else working_dtype(x.dtype)
        terms.append(Term(m, m.name_as(Term(m, x.payload, x.dtype), wide), wide))
    names = []
    for result, dtype in zip(as_list(op.formula(m, *terms)), dtypes):
        if not isinstance(result, Term):  # the attributes alone decide it
            shape = writer.node("Shape", inputs[0])
            result = Term(m, writer.node("Expand", writer.constant(result, dtype), shape), dtype)
        names.append(m.name_as(result, dtype))
    return names


def _for_integers(op: Any) -> Any:
    kernel = type(op).compute
    if kernel is WithScalar.compute:
        return op.with_scalars(int(op.scalar))
    if kernel is Clip.compute:
        low, high = (x if math.isinf(x) else int(x) for x in (op.a_min, op.a_max))
        return op.replace(a_min=low, a_max=high)
    if kernel not in _INTEGER_KERNELS:
        raise Inexpressible("it is exported for floating-point data only")
    return op
