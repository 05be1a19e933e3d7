"""Histograms, closeness, and the sampling of distinct classes by their frequency rank."""

import math
from typing import Any

import numpy as np

from remx.core.dtypes import DType, float64, int64, uint8
from remx.core.errors import MXNetError
from remx.core.types import Implied, Shape, Shapes, same_shape
from remx.graph.attributes import Floats, Ints
from remx.ops.common_rules import Int64Result, NoGradient, TwoOutputs
from remx.ops.primitives import direct
from remx.ops.random.sampling import Generator, Random, generator
from remx.ops.tensor.joining import common_shape


class Histogram(TwoOutputs, NoGradient):
    """How many elements fall in each bin, and the bins' edges. The last bin includes its end.

    The edges are `bins`, or those of `bin_cnt` equal bins over `range`.
    """

    names = ("_histogram",)
    inputs = ("data", "bins")
    own_dtype = ("bins",)
    bin_cnt: int | None = None
    range: Floats | None = None

    def check(self) -> None:
        if (self.bin_cnt is None) != (self.range is None):
            raise MXNetError("bin_cnt and range must be given together")
        if self.bin_cnt is not None and self.bin_cnt < 1:
            raise MXNetError("there must be at least one bin")
        ends = self.range
        if ends is not None and not (len(ends) == 2 and -math.inf < ends[0] <= ends[1] < math.inf):
            raise MXNetError("range must be two finite numbers, the smaller one first")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.bin_cnt is None else ("data",)

    def shapes(self, data: Shape, bins: Shape = ()) -> list[Shape]:
        if self.bin_cnt is not None:
            bins = (self.bin_cnt + 1,)
        if len(bins) != 1 or bins[0] < 2:
            raise MXNetError("bins must be a vector of at least two edges")
        return [(bins[0] - 1,), bins]

    def dtypes(self, shared: DType | None, *inputs: DType | None) -> list[DType | None]:
        return [int64, inputs[-1]]

    def compute(self, data: np.ndarray, *bins: np.ndarray) -> Any:
        if not bins:
            ends: Any = self.range
            return direct.histogram(data, self.bin_cnt or 1, ends)
        edges = bins[0].astype(float64)
        if not np.all(edges[:-1] <= edges[1:]):
            raise MXNetError("the edges must be in ascending order")
        return np.histogram(data.astype(float64), edges)[0], bins[0]


class AllClose(NoGradient):
    """1 if |a - b| <= atol + rtol * |b| everywhere, otherwise 0."""

    names = ("_contrib_allclose",)
    inputs = ("a", "b")
    rtol: float = 1e-5
    atol: float = 1e-8
    equal_nan: bool = True

    def __init__(self, np_shape: bool = True, **values: Any) -> None:
        # Unlike the reductions, it gives a result of rank 0 under legacy shapes too.
        super().__init__(True, **values)

    def implied_shapes(self, inputs: Shapes, outputs: Shapes) -> Implied:
        return dict.fromkeys(self.inputs, common_shape(inputs))

    def shapes(self, a: Shape, b: Shape) -> Shape:
        same_shape(a, b)
        return ()

    def dtypes(self, *_: DType | None) -> DType:
        return uint8

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a, b = a.astype(float64), b.astype(float64)
        return np.array(np.allclose(a, b, self.rtol, self.atol, self.equal_nan))


class UniqueZipfian(TwoOutputs, Int64Result, Random):
    """Rows of distinct classes below `range_max`, and how many draws each row took.

    Class c is drawn with a probability in proportion to log((c + 2) / (c + 1)).
    """

    names = ("_sample_unique_zipfian",)
    inputs = ()
    range_max: int
    shape: Ints = ()

    def check(self) -> None:
        if len(self.shape) != 2 or min(self.shape) < 0:
            raise MXNetError("shape must be (rows, classes in a row)")
        if self.shape[1] > self.range_max:
            raise MXNetError(f"there are not {self.shape[1]} distinct classes to draw")

    def shapes(self) -> list[Shape]:
        return [self.shape, self.shape[:1]]

    def _row(self, rng: Generator, count: int) -> tuple[np.ndarray, int]:
        draws = firsts = np.empty(0, int64)
        while len(firsts) < count:
            exponents = rng.random(max(2 * count, len(draws))) * math.log1p(self.range_max)
            more = np.minimum(np.expm1(exponents).astype(int64), self.range_max - 1)
            draws = np.concatenate([draws, more])
            firsts = np.sort(np.unique(draws, return_index=True)[1])[:count]
        return draws[firsts], int(firsts.max(initial=-1)) + 1

    def compute(self, seed: np.ndarray) -> list[np.ndarray]:
        rng, (rows, count) = generator(seed), self.shape
        classes, trials = np.empty(self.shape, int64), np.empty(rows, int64)
        for row in range(rows):
            classes[row], trials[row] = self._row(rng, count)
        return [classes, trials]
