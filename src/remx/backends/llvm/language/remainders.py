"""Exact remainders of floating-point division."""

import math

from remx.backends.llvm.language.control import Function, outlined
from remx.backends.llvm.language.values import Mask, Vector, every_lane


def remainder(x: Vector, y: Vector) -> Vector:
    """x less a whole multiple of y, smaller than y in size and of either sign; or x if there is none."""
    return outlined("remainder", _reduced, x, y)


def _reduced(f: Function, x: Vector, y: Vector) -> Vector:
    """What a correctly rounded quotient leaves over is exact, however large that quotient is."""
    rest, step, divisor = f.variable(x), f.variable(y), y.intrinsic("fabs")

    def is_too_large() -> Mask:
        size = rest.value.intrinsic("fabs")
        return (size >= divisor) & (size < math.inf) & (divisor > 0)

    for _ in f.while_(lambda: ~every_lane(~is_too_large())):
        is_active, quotient = is_too_large(), (rest.value / step.value).intrinsic("trunc")
        overflows = quotient.intrinsic("fabs") == math.inf
        smaller = (-quotient).intrinsic("fma", step.value, rest.value)
        rest.value = (is_active & ~overflows).choose(smaller, rest.value)
        step.value = overflows.choose(step.value * 2.0**64, y)
    return rest.value
