"""Functions of one array. A row's gradient gets F, the incoming gradient, the result and the input."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from remx.core.errors import MXNetTypeError
from remx.graph.op import Mode
from remx.ops.primitives.elementwise import Elementwise, Math, Number, define


class Unary(Elementwise):
    keeps_sparse = True

    def compute(self, data: np.ndarray) -> np.ndarray:
        # NumPy would take the sine of an int8 in float16, and refuses to negate a boolean.
        if data.itemsize == 1:
            data = data.astype(np.int32)
        return super().compute(data)


def _round_half_away(m: Math, x: Number) -> Number:
    whole = m.trunc(x)
    return m.where(m.abs(x - whole) >= 0.5, whole + m.sign(x), whole)


class _Rounding(Unary):
    @classmethod
    def _parse(cls, given: Mapping[str, Any], mode: Mode) -> Any:
        # `numpy.round` passes `decimals`. On a TypeError it rounds a NumPy copy instead.
        others = dict(given)
        if str(others.pop("decimals", 0)) != "0":
            raise MXNetTypeError("round gives whole numbers; for decimals, use mx.np.round")
        return super()._parse(others, mode)


def _round_half_down(m: Math, x: Number) -> Number:
    return m.where(x - m.floor(x) <= 0.5, m.floor(x), m.ceil(x))


row = partial(define, Unary)
# These take 0 to 0, but MXNet programs count on a dense result.
dense_row = partial(row, keeps_sparse=False)
_ERF_SLOPE = 2 / math.sqrt(math.pi)

# fmt: off
row("negative", "-x.", lambda m, x: -x, lambda F, g, y, x: -g)
row("abs", "|x|.", lambda m, x: m.abs(x), lambda F, g, y, x: g.masked(F.sign(x)), precision="any")
row("sign", "-1, 0 or 1, by the sign of x.", lambda m, x: m.sign(x), None)
row("reciprocal", "1 / x.", lambda m, x: 1 / x, lambda F, g, y, x: -g * y * y)
row("square", "x * x.", lambda m, x: x * x, lambda F, g, y, x: g * x * 2)
row("sqrt", "The square root.", lambda m, x: m.sqrt(x), lambda F, g, y, x: g * 0.5 / y)
row("rsqrt", "1 / sqrt(x).", lambda m, x: 1 / m.sqrt(x), lambda F, g, y, x: g * -0.5 * y / x)
row("cbrt", "The cube root.", lambda m, x: m.cbrt(x), lambda F, g, y, x: g / (y * y * 3))
row("rcbrt", "1 / cbrt(x).", lambda m, x: 1 / m.cbrt(x), lambda F, g, y, x: g * y / (x * -3))

define(_Rounding, "round", "The nearest integer; halves go away from zero.", _round_half_away, None)
row("rint", "The nearest integer; halves go down.", _round_half_down, None)
row("ceil", "The least integer not below x.", lambda m, x: m.ceil(x), None)
row("floor", "The greatest integer not above x.", lambda m, x: m.floor(x), None)
row("trunc", "x without its fraction.", lambda m, x: m.trunc(x), None)
row("fix", "x rounded towards zero.", lambda m, x: m.trunc(x), None)
row("logical_not", "1 where x is zero, otherwise 0.", lambda m, x: x == 0, None)

row("exp", "e to the power x.", lambda m, x: m.exp(x), lambda F, g, y, x: g * y,
    never_negative=True)
row("expm1", "exp(x) - 1, accurate near zero.",
    lambda m, x: m.expm1(x), lambda F, g, y, x: g * F.exp(x))
row("log", "The natural logarithm.", lambda m, x: m.log(x), lambda F, g, y, x: g / x)
row("log2", "The logarithm to base 2.",
    lambda m, x: m.log2(x), lambda F, g, y, x: g / (x * math.log(2)))
row("log10", "The logarithm to base 10.",
    lambda m, x: m.log10(x), lambda F, g, y, x: g / (x * math.log(10)))
row("log1p", "log(1 + x), accurate near zero.",
    lambda m, x: m.log1p(x), lambda F, g, y, x: g / (x + 1))

row("sin", "The sine.", lambda m, x: m.sin(x), lambda F, g, y, x: g * F.cos(x))
row("cos", "The cosine.", lambda m, x: m.cos(x), lambda F, g, y, x: -g * F.sin(x))
row("tan", "The tangent.", lambda m, x: m.tan(x), lambda F, g, y, x: g * (y * y + 1))
row("arcsin", "The inverse sine.",
    lambda m, x: m.arcsin(x), lambda F, g, y, x: g * F.rsqrt(1 - x * x))
row("arccos", "The inverse cosine.",
    lambda m, x: m.arccos(x), lambda F, g, y, x: -g * F.rsqrt(1 - x * x))
row("arctan", "The inverse tangent.", lambda m, x: m.arctan(x), lambda F, g, y, x: g / (x * x + 1))
row("degrees", "Radians as degrees.",
    lambda m, x: x * (180 / math.pi), lambda F, g, y, x: g * (180 / math.pi))
row("radians", "Degrees as radians.",
    lambda m, x: x * (math.pi / 180), lambda F, g, y, x: g * (math.pi / 180))

row("sinh", "The hyperbolic sine.", lambda m, x: m.sinh(x), lambda F, g, y, x: g * F.cosh(x))
row("cosh", "The hyperbolic cosine.", lambda m, x: m.cosh(x), lambda F, g, y, x: g * F.sinh(x))
row("tanh", "The hyperbolic tangent.", lambda m, x: m.tanh(x),
    lambda F, g, y, x: F._tanh_gradient(g, y))
row("arcsinh", "The inverse hyperbolic sine.",
    lambda m, x: m.arcsinh(x), lambda F, g, y, x: g * F.rsqrt(x * x + 1))
row("arccosh", "The inverse hyperbolic cosine.",
    lambda m, x: m.arccosh(x), lambda F, g, y, x: g * F.rsqrt(x * x - 1))
row("arctanh", "The inverse hyperbolic tangent.",
    lambda m, x: m.arctanh(x), lambda F, g, y, x: g / (1 - x * x))

row("relu", "max(x, 0).", lambda m, x: m.maximum(x, 0), lambda F, g, y, x: F._relu_gradient(g, y),
    precision="any", makes_zeros=True, clamps=True)
row("sigmoid", "1 / (1 + exp(-x)).", lambda m, x: m.sigmoid(x),
    lambda F, g, y, x: F._sigmoid_gradient(g, y))
dense_row("softsign", "x / (1 + |x|).",
    lambda m, x: x / (1 + m.abs(x)), lambda F, g, y, x: g / F.square(F.abs(x) + 1))

dense_row("erf", "The Gauss error function.",
    lambda m, x: m.special.erf(x), lambda F, g, y, x: g * _ERF_SLOPE * F.exp(-(x * x)),
    is_special=True)
dense_row("erfinv", "The inverse of erf.",
    lambda m, x: m.special.erfinv(x), lambda F, g, y, x: g / _ERF_SLOPE * F.exp(y * y), is_special=True)
row("gamma", "The gamma function.",
    lambda m, x: m.special.gamma(x), lambda F, g, y, x: g * y * F._polygamma(x, order=0))
row("gammaln", "log |gamma(x)|.",
    lambda m, x: m.special.gammaln(x), lambda F, g, y, x: g * F._polygamma(x, order=0),
    is_special=True)

# The commonest gradients are single operators: quicker when eager, and primitives of oneDNN.
gradient_row = partial(define, Elementwise, inputs=("grad", "output"), internal=True)
gradient_row("_sigmoid_gradient", "The gradient of sigmoid.", lambda m, g, y: g * y * (1 - y),
             lambda F, h, _, g, y: [F._sigmoid_gradient(h, y), h * g * (1 - y * 2)])
gradient_row("_tanh_gradient", "The gradient of tanh.", lambda m, g, y: g * (1 - y * y),
             lambda F, h, _, g, y: [F._tanh_gradient(h, y), h * g * y * -2])
# fmt: on


class ReluGradient(Elementwise):
    """The gradient of relu."""

    names = ("_relu_gradient",)
    internal = True
    inputs = ("grad", "output")
    makes_zeros = True

    def formula(self, m: Math, grad: Number, output: Number) -> Number:
        # The output is 0 or NaN elsewhere, and NaN must not become a healthy-looking zero.
        return m.where(output > 0, grad, output)

    def gradient(self, F: Math, head: Number, _: Number, grad: Number, output: Number) -> Number:
        return [F._relu_gradient(head, output)]


class Polygamma(Unary):
    """A derivative of the digamma function."""

    names = ("_polygamma",)
    internal = True
    order: int

    def formula(self, m: Math, x: Number) -> Number:
        # No derivative exists at a pole of gamma; MXNet's convention there is +inf.
        return m.where((x <= 0) & (x == m.floor(x)), math.inf, m.special.polygamma(self.order, x))

    def gradient(self, F: Math, grad: Number, output: Number, data: Number) -> Number:
        return grad * F._polygamma(data, order=self.order + 1)
