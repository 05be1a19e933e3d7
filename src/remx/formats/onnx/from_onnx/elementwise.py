"""Arithmetic, comparisons and casts."""

import functools
import math
from typing import Any, Literal

from remx.core.dtypes import as_dtype, bool_, float64, int64, is_floating
from remx.formats.onnx.importing.converters import converts
from remx.formats.onnx.importing.folding import Folder
from remx.formats.onnx.importing.primitives import BitCast, BitShift
from remx.formats.onnx.importing.traced import Traced

_SAME_NAME = "Abs Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Reciprocal Relu Sigmoid Sign Sin Sinh"
_UNARY = {
    **{kind: kind.lower() for kind in f"{_SAME_NAME} Softsign Sqrt Tan Tanh".split()},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Neg": "negative",
    "Not": "logical_not",
    "BitwiseNot": "_npi_bitwise_not",
}
_BINARY = {
    **{kind: f"broadcast_{kind.lower()}" for kind in ("Add", "Sub", "Mul", "Div")},
    "Sum": "broadcast_add",
    "Max": "broadcast_maximum",
    "Min": "broadcast_minimum",
    **{kind: f"broadcast_logical_{kind.lower()}" for kind in ("And", "Or", "Xor")},
    **{f"Bitwise{kind}": f"_broadcast_bitwise_{kind.lower()}" for kind in ("And", "Or", "Xor")},
}
_COMPARISONS = {
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "lesser",
    "LessOrEqual": "lesser_equal",
}
_MIRRORED = ("equal", "lesser", "lesser_equal", "greater", "greater_equal")
# For a number on the right, and on the left.
_WITH_SCALAR = {
    "broadcast_add": ("_plus_scalar", "_plus_scalar"),
    "broadcast_sub": ("_minus_scalar", "_rminus_scalar"),
    "broadcast_mul": ("_mul_scalar", "_mul_scalar"),
    "broadcast_div": ("_div_scalar", "_rdiv_scalar"),
    "broadcast_power": ("_power_scalar", "_rpower_scalar"),
    "broadcast_maximum": ("_maximum_scalar", "_maximum_scalar"),
    "broadcast_minimum": ("_minimum_scalar", "_minimum_scalar"),
    **{
        f"broadcast_{name}": (f"_{name}_scalar", f"_{mirrored}_scalar")
        for name, mirrored in zip(_COMPARISONS.values(), _MIRRORED)
    },
}


def _unary(name: str, G: Folder, data: Traced) -> Traced:
    return getattr(G, name)(data)


def _pair(name: str, G: Folder, lhs: Traced, rhs: Traced) -> Traced:
    for scalar_name, data, other in zip(_WITH_SCALAR.get(name, ()), (lhs, rhs), (rhs, lhs)):
        if other.is_constant and not other.ndim and is_floating(other.dtype) and data.value is None:
            return getattr(G, scalar_name)(data, scalar=float(other.value))
    return getattr(G, name)(lhs, rhs)


def _binary(name: str, G: Folder, *terms: Traced) -> Traced:
    return functools.reduce(functools.partial(_pair, name, G), terms)


def _comparison(name: str, G: Folder, lhs: Traced, rhs: Traced) -> Any:
    return _pair(f"broadcast_{name}", G, lhs, rhs).astype(bool_)


for _table, _form in ((_UNARY, _unary), (_BINARY, _binary), (_COMPARISONS, _comparison)):
    for _kind, _name in _table.items():
        converts(_kind)(functools.partial(_form, _name))


def scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


@converts("Identity")
def _identity(G: Folder, data: Traced) -> Traced:
    return data


@converts("Cast")
def _cast(G: Folder, data: Traced, *, to: str, saturate: int = 1, round_mode: str = "up") -> Any:
    # The last two concern only 8-bit floats, which are refused as dtypes.
    return data.astype(as_dtype(to))


@converts("BitCast")
def _bit_cast(G: Folder, data: Traced, *, to: str) -> Traced:
    return G(BitCast(dtype=as_dtype(to)), data)


@converts("BitShift")
def _shift(G: Folder, data: Traced, amount: Traced, *, direction: Literal["LEFT", "RIGHT"]) -> Any:
    return G(BitShift(left=direction == "LEFT"), data, amount)


@converts("Pow")
def _power(G: Folder, base: Traced, exponent: Traced) -> Any:
    common = base.dtype
    if not is_floating(common):
        common = float64 if is_floating(exponent.dtype) else int64
    terms: Any = (x.astype(common) for x in (base, exponent))
    return _pair("broadcast_power", G, *terms).astype(base.dtype)


@converts("Mod")
def _modulo(G: Folder, lhs: Traced, rhs: Traced, *, fmod: int = 0) -> Any:
    if not is_floating(lhs.dtype):
        rest = G.broadcast_mod(lhs, rhs)
        return G._select(G.sign(rest) * G.sign(lhs) < 0, rest - rhs, rest) if fmod else rest
    if fmod:
        rest = G.broadcast_mod(G.abs(lhs), G.abs(rhs))
        rest = G._select(lhs + G.reciprocal(lhs) < 0, -rest, rest)  # -0 too
    else:
        rest = G.broadcast_mod(lhs, rhs)
    return rest if rhs.is_constant and rhs.value.all() else rest.unless(rhs.equals(0), math.nan)


@converts("Mean")
def _mean(G: Folder, *terms: Traced) -> Any:
    return _binary("broadcast_add", G, *terms) / len(terms)


@converts("Round")
def _round_half_even(G: Folder, data: Traced) -> Traced:
    down = G.rint(data)  # halves go down
    is_half = (data - down).equals(0.5)
    return down + G._select(is_half, down - 2 * G.floor(down / 2), is_half)


@converts("IsNaN")
def _is_nan(G: Folder, data: Traced) -> Traced:
    return _comparison("not_equal", G, data, data)


@converts("IsInf")
def _is_infinite(
    G: Folder, data: Traced, *, detect_negative: int = 1, detect_positive: int = 1
) -> Any:
    if detect_negative and detect_positive:
        return G.abs(data).equals(math.inf).astype(bool_)
    target = math.inf if detect_positive else -math.inf if detect_negative else math.nan
    return data.equals(target).astype(bool_)


@converts("Where")
def _where(G: Folder, condition: Traced, x: Traced, y: Traced) -> Traced:
    return G._select(condition, x, y)


@converts("Clip")
def _clip(G: Folder, data: Traced, min: Any = None, max: Any = None) -> Traced:
    for name, bound in (("broadcast_maximum", min), ("broadcast_minimum", max)):
        if bound is not None:
            limit = bound.reshape(()) if isinstance(bound, Traced) else G.array(bound, data.dtype)
            data = _pair(name, G, data, limit)
    return data
