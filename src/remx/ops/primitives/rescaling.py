"""The arithmetic between real values and integer codes, of which quantized operators are composed."""

from typing import Any

import numpy as np

from remx.core.dtypes import DType, float32, int8, int32, uint8
from remx.core.types import Shape
from remx.graph.attributes import Ints
from remx.ops.common_rules import Float32Result, GivenDtype, NoGradient
from remx.ops.primitives.elementwise import Elementwise, Math, Number
from remx.ops.tensor.reduce import reduced_shape

# The code that stands for the end of a range. -128 is left out, so that int8 is symmetric.
LARGEST_CODE = {uint8: 255, int8: 127, int32: 2**31 - 1}
# For int32, the nearest that float32 holds.
_LIMITS = {uint8: (0, 255), int8: (-127, 127), int32: (-(2**31) + 128, 2**31 - 128)}


class _Rescaling(Float32Result, NoGradient, Elementwise):
    broadcasts = reads_as_float = True
    own_dtype = property(lambda self: self.inputs)

    def compute(self, *inputs: np.ndarray) -> Any:
        return super().compute(*[x.astype(float32, copy=False) for x in inputs])


class Encode(GivenDtype, _Rescaling):
    """The nearest code of `dtype`, with ties to even. NaN gives the lowest."""

    saturates = True
    dtype: DType

    def limits(self) -> tuple[int, int]:
        return _LIMITS[self.dtype]

    def formula(self, m: Math, data: Number) -> Number:
        low, high = map(float, self.limits())
        data = m.where(data > low, data, low)
        return m.rint(m.where(data < high, data, high))


class Decode(_Rescaling):
    """codes * step."""

    inputs = ("codes", "step")

    def formula(self, m: Math, codes: Number, step: Number) -> Number:
        return codes * step


class AddDecoded(_Rescaling):
    """codes * step + term."""

    inputs = ("codes", "step", "term")

    def formula(self, m: Math, codes: Number, step: Number, term: Number) -> Number:
        return codes * step + term


class WeightReduction(NoGradient):
    """Over `axes`, which are kept. A Plan computes it once for a weight, where it would compute
    another reduction at every call."""

    hoistable = True
    axes: Ints

    def shapes(self, data: Shape) -> Shape:
        return reduced_shape(data, self.axes, True)


class SumOfCodes(GivenDtype, WeightReduction):
    dtype = int32

    def compute(self, data: np.ndarray) -> np.ndarray:
        return data.sum(self.axes, np.int64)


class LargestMagnitude(WeightReduction):
    def compute(self, data: np.ndarray) -> np.ndarray:
        return np.abs(data).max(self.axes, initial=0)
