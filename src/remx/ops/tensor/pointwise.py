"""Elementwise operators that do not fit a table: sums of many arrays, clipping and selection."""

from typing import Any

from remx.core.dtypes import DType
from remx.core.sizes.symbols import computed
from remx.core.types import DENSE, ROW_SPARSE
from remx.graph.attributes import Scalar
from remx.graph.emitter import Emitter, Operand
from remx.graph.scalars import RoundsScalars
from remx.ops.common_rules import AtLeastOneInput, SelfAdjoint
from remx.ops.primitives.elementwise import Elementwise, Math, Number


class AddN(AtLeastOneInput, Elementwise):
    """The sum of any number of arrays of one shape."""

    names = ("add_n", "ElementWiseSum")
    variadic = "num_args"
    precision = "widest"
    num_args: int = 1

    def stypes(self, *terms: str) -> str:
        return ROW_SPARSE if set(terms) == {ROW_SPARSE} else DENSE

    def formula(self, m: Math, *terms: Number) -> Number:
        return sum(terms[1:], terms[0])

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *terms: Operand) -> Any:
        return [grad] * len(terms)


def _nearest_int64(bound: float) -> int:
    return int(max(min(bound, 2**63 - 1), -(2**63)))


class Clip(Elementwise):
    """Limits every element to the range from a_min to a_max."""

    names = ("clip",)
    keeps_sparse = makes_zeros = clamps = widens_integers = True
    precision = "any"
    exact_attributes = ("a_min", "a_max")
    a_min: Scalar
    a_max: Scalar

    def formula(self, m: Math, x: Number) -> Number:
        # A bound of NaN is none. Selecting is quicker in a kernel, and `maximum` in NumPy.
        low = self.a_min
        raised = m.maximum(x, low) if (low == low) is True else m.where(x < low, low, x)
        return m.where(x > self.a_max, self.a_max, raised)

    def compute(self, data: Any) -> Any:
        if data.dtype.kind in "iub":  # floating bounds would take large integers through a double
            return data.astype("int64").clip(*self.integer_scalars(data.dtype))
        return super().compute(data)

    def integer_scalars(self, dtype: DType) -> list[int]:
        return [computed(_nearest_int64, bound) for bound in (self.a_min, self.a_max)]

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return F(ClipGradient(low=self.a_min, high=self.a_max).for_dtype(data.dtype), grad, data)


class ClipGradient(SelfAdjoint, Elementwise, RoundsScalars):
    inputs = ("grad", "data")
    rounds_out_of_range = True
    low: Scalar
    high: Scalar

    def formula(self, m: Math, grad: Number, data: Number) -> Number:
        return m.where((data < self.low) | (data > self.high), 0, grad)


class Select(Elementwise):
    """x where the condition is not zero, otherwise y; all three broadcast."""

    names = ("_select",)
    internal = True
    inputs = ("condition", "x", "y")
    own_dtype = ("condition",)
    broadcasts = True

    def formula(self, m: Math, condition: Number, x: Number, y: Number) -> Number:
        return m.where(condition != 0, x, y)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, *inputs: Operand) -> Any:
        condition, x, y = inputs
        zero = F.constant(0, (), grad.dtype)
        return [
            None,
            lambda: F._select(condition, grad, zero).sum_to(x.shape),
            lambda: F._select(condition, zero, grad).sum_to(y.shape),
        ]


class SmoothL1(Elementwise):
    """(scalar * x)**2 / 2 where |x| < 1 / scalar**2, otherwise |x| - 0.5 / scalar**2."""

    names = ("smooth_l1",)
    scalar: Scalar = 1.0

    def formula(self, m: Math, x: Number) -> Number:
        curvature = self.scalar * self.scalar
        outside = m.abs(x) * curvature > 1
        return m.where(outside, m.abs(x) - m.divide(0.5, curvature), 0.5 * curvature * x * x)

    def gradient(self, F: Emitter, grad: Operand, output: Operand, data: Operand) -> Operand:
        return grad * F.clip(data * self.scalar**2, a_min=-1, a_max=1)
