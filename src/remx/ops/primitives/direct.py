"""Kernels that NumPy kernels call directly, for work that no Plan holds."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from remx.core.dtypes import DType
from remx.core.sparse import Compressed, Stored
from remx.core.types import CSR, Shape

# For fewer elements than this, one NumPy call has ended before a kernel has started.
_MANY = 1 << 16


class DirectKernels(Protocol):
    """Each gives None to decline. No array is empty."""

    def csr_product(self, matrix: Compressed, factor: np.ndarray) -> np.ndarray | None:
        """A csr matrix times a dense one, both float32."""
        return None

    def column_sums(self, matrix: Compressed, vector: np.ndarray) -> Compressed | None:
        """The row_sparse product of a csr matrix's transpose and one column, both float32."""
        return None

    def to_csr(self, matrix: np.ndarray) -> Compressed | None:
        """Of float32."""
        return None

    def aligned(
        self, first: Compressed, second: Compressed
    ) -> tuple[Compressed, np.ndarray] | None:
        """Of csr matrices of one shape in float32: the first with a value wherever either stores
        one, and the second's values in the same places."""
        return None

    def true_positions(self, array: np.ndarray) -> np.ndarray | None:
        """As `np.flatnonzero`, of booleans or float32."""
        return None

    def bin_counts(self, values: np.ndarray, edges: np.ndarray) -> np.ndarray | None:
        """As `np.histogram`, for float32 or float64 and the float64 edges of equal bins."""
        return None

    def choose(self, weights: np.ndarray, draws: np.ndarray) -> np.ndarray | None:
        """The int32 positions that `choosing` draws by weight."""
        return None

    def sort(self, lines: np.ndarray, ascending: bool, as_order: bool) -> np.ndarray | None:
        """The sorted last axis, or the int64 positions that `sorting` gives for it. The elements
        are float32, or int32 and not negative."""
        return None

    def uniform(self, state: np.ndarray, count: int, low: float, high: float) -> np.ndarray | None:
        """The float32 vector that `Uniform` draws from a new SFC64 generator in this state."""
        return None

    def zeros(self, count: int) -> np.ndarray | None:
        """A vector of float32."""
        return None


class _Declining(DirectKernels):
    pass


# The backends lie above this layer, and put here what finds the first of them.
finders: list[Callable[[], Iterable[DirectKernels]]] = []


def kernels() -> DirectKernels:
    return next((found for find in finders for found in find()), _Declining())


def zeros(shape: Shape, dtype: DType) -> np.ndarray:
    """A large array is cleared by all threads, in memory that is reused."""
    count = math.prod(shape)
    if count >= _MANY and dtype == np.float32 and (found := kernels().zeros(count)) is not None:
        return found.reshape(shape)
    return np.zeros(shape, dtype)


def uniform(generator: Any, shape: Shape, low: Any, high: Any) -> np.ndarray | None:
    """Many draws in float32 between two numbers. The generator must be new, and is not advanced."""
    count = math.prod(shape)
    if count < _MANY or not all(type(x) in (int, float) and abs(x) < 1e38 for x in (low, high)):
        return None
    found = kernels().uniform(generator.bit_generator.state["state"]["state"], count, low, high)
    return None if found is None else found.reshape(shape)


def true_positions(array: np.ndarray) -> np.ndarray:
    """The flat positions of the elements that are not zero."""
    if array.dtype != np.float32 or array.size < _MANY:
        array = array.astype(bool, copy=False)  # NumPy is several times slower for the others
    found = kernels().true_positions(array) if array.size >= _MANY else None
    return np.flatnonzero(array) if found is None else found


def histogram(values: np.ndarray, count: int, ends: Any) -> tuple[np.ndarray, ...]:
    """`np.histogram` of equal bins, in float64."""
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    edges, counts = np.histogram_bin_edges(np.empty(0), count, ends), None
    # Arithmetic is off by at most one bin, unless it overflows or a bin is a few roundings wide.
    is_regular = 1e-200 < abs(edges).max() * 1e-12 < edges[1] - edges[0] < 1e200
    if is_regular and max(_MANY // 8, count) <= values.size and count < 2**31:
        counts = kernels().bin_counts(values, edges)
    if counts is None:
        return np.histogram(values.astype(np.float64, copy=False), count, ends)
    return counts, edges


def compressed(source: Stored, stype: str) -> Compressed:
    """`Compressed.of`, which is slow to find the few values of a large matrix."""
    found = None
    if stype == CSR and isinstance(source, np.ndarray) and source.dtype == np.float32:
        found = kernels().to_csr(source) if source.size >= _MANY else None
    return found or Compressed.of(source, stype)
