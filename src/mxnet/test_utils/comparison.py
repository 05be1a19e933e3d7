"""Compares arrays, with tolerances that suit their dtypes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mxnet.ndarray import NDArray
from remx.core.sparse import SparseTensor

# A number, one for each dtype, or None for the default.
Tolerance = float | Mapping[Any, float] | None

_FLOATS = ("float16", "float32", "float64")
_EXACT = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def _by_dtype(*for_floats: float) -> dict[np.dtype, float]:
    return dict(zip(map(np.dtype, _FLOATS), for_floats))


def default_rtols() -> dict[np.dtype, float]:
    """The relative tolerance for each dtype."""
    return _by_dtype(1e-2, 1e-4, 1e-5) | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_atols() -> dict[np.dtype, float]:
    """The absolute tolerance for each dtype."""
    return _by_dtype(1e-1, 1e-3, 1e-20) | dict.fromkeys(map(np.dtype, _EXACT), 0)


def default_numeric_eps() -> dict[np.dtype, float]:
    """The step of a finite difference for each dtype."""
    return _by_dtype(2.0**-6, 2.0**-9, 2.0**-14)


def to_numpy(values: Any) -> np.ndarray:
    return values.asnumpy() if isinstance(values, NDArray) else np.asarray(values)


def effective_dtype(dat: Any) -> np.dtype:
    """The dtype whose precision an array's values have."""
    return np.dtype(dat.dtype) if hasattr(dat, "dtype") else np.asarray(dat).dtype


def get_tolerance(dat: Any, tol: Tolerance, default_tol: Mapping[Any, float]) -> float:
    """`tol` if it is a number; otherwise the entry for the array's dtype, there or in the defaults."""
    if tol is not None and not isinstance(tol, Mapping):
        return tol
    dtype = effective_dtype(dat)
    table = {np.dtype(key): value for key, value in (*default_tol.items(), *(tol or {}).items())}
    if dtype not in table and dtype.name == "bfloat16":
        dtype = np.dtype("float16")
    if dtype not in table:
        raise TypeError(f"there is no default tolerance for {dtype}; give one")
    return table[dtype]


def get_tols(x: Any, y: Any, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The relative and absolute tolerances of the less precise array."""
    return (
        max(get_tolerance(array, rtol, default_rtols()) for array in (x, y)),
        max(get_tolerance(array, atol, default_atols()) for array in (x, y)),
    )


def get_atol(atol: float | None = None, dtype: Any = np.float64) -> float:
    """`atol`, or the default for a dtype."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: Any = np.float64) -> float:
    """`rtol`, or the default for a dtype."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may differ: `etol`, or none."""
    return 0 if etol is None else etol


def same(a: Any, b: Any) -> bool:
    """Whether two arrays have one shape and equal elements."""
    return np.array_equal(to_numpy(a), to_numpy(b))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether two NDArrays are the same memory, so that a write to one changes the other."""
    first, second = array1.tensor, array2.tensor
    if isinstance(first, SparseTensor) or isinstance(second, SparseTensor):
        return first is second
    starts_alike = (first.offset or 0) == (second.offset or 0)
    return first.storage is second.storage and starts_alike and first.type == second.type


class _Comparison:
    """Which elements of `a` are farther from `b` than `atol + rtol * abs(b)`."""

    def __init__(self, a: Any, b: Any, rtol: Tolerance, atol: Tolerance, equal_nan: bool) -> None:
        a, b = to_numpy(a), to_numpy(b)
        self.rtol, self.atol = get_tols(a, b, rtol, atol)
        try:
            self.a, self.b = np.broadcast_arrays(_widened(a), _widened(b))
        except ValueError:
            raise _ShapeMismatch(f"the shapes {a.shape} and {b.shape} differ") from None
        with np.errstate(all="ignore"):
            if self.rtol == 0 == self.atol and not equal_nan:
                self.wrong = np.asarray(self.a != self.b)  # exact for the largest integers too
            else:
                self.wrong = ~np.asarray(
                    np.isclose(self.a, self.b, self.rtol, self.atol, equal_nan)
                )

    def report(self, names: Sequence[str], shown: int) -> str:
        a, b = self.a[self.wrong].astype(complex), self.b[self.wrong].astype(complex)
        with np.errstate(all="ignore"):
            excess = np.nan_to_num(abs(a - b) / (self.atol + self.rtol * abs(b)), nan=np.inf)
        places = np.argwhere(self.wrong)
        lines = [
            f"{len(places)} of {self.wrong.size} elements of {names[0]} and {names[1]} differ by "
            f"more than rtol={self.rtol:g}, atol={self.atol:g}. The worst:"
        ]
        for worst in np.argsort(-excess, kind="stable")[: max(shown, 1)]:
            at = tuple(places[worst].tolist())
            lines.append(f"  at {at}: {names[0]}={self.a[at]}, {names[1]}={self.b[at]}")
        return "\n".join(lines)


class _ShapeMismatch(AssertionError, ValueError):
    """A failed check, which MXNet's users know as NumPy's ValueError."""


def _widened(array: np.ndarray) -> np.ndarray:
    narrow = array.dtype.name in ("float16", "bfloat16")
    return array.astype(np.float32) if narrow else array


def checkShapes(a: Any, b: Any) -> None:
    """Assert that two arrays have one shape."""
    shapes = [x.shape if hasattr(x, "shape") else np.shape(x) for x in (a, b)]
    if shapes[0] != shapes[1]:
        raise _ShapeMismatch(f"the shapes {shapes[0]} and {shapes[1]} differ")


def almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere."""
    if not use_broadcast:
        checkShapes(a, b)
    return not _Comparison(a, b, rtol, atol, equal_nan).wrong.any()


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Assert `almost_equal`. The message lists the `mismatches[0]` worst elements."""
    if not use_broadcast:
        checkShapes(a, b)
    assert_almost_equal_with_err(a, b, rtol, atol, 0, names, equal_nan, mismatches)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Like `assert_almost_equal`, but the share `etol` of the elements may differ."""
    comparison = _Comparison(a, b, rtol, atol, equal_nan)
    if np.count_nonzero(comparison.wrong) > get_etol(etol) * comparison.wrong.size:
        raise AssertionError(comparison.report(names, mismatches[0]))


def assert_almost_equal_ignore_nan(
    a: Any,
    b: Any,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
) -> None:
    """Like `assert_almost_equal`, leaving out the places where either array has NaN."""
    a, b = to_numpy(a), to_numpy(b)
    compared = ~(np.isnan(a) | np.isnan(b))
    a, b = (np.where(compared, x, np.zeros_like(x)) for x in (a, b))
    assert_almost_equal(a, b, rtol, atol, names)


def assert_allclose(
    a: Any, b: Any, rtol: Tolerance = 1e-07, atol: Tolerance = 0, equal_nan: bool = True
) -> None:
    """`assert_almost_equal` with the defaults of NumPy's function of this name."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """`assert_almost_equal` for nested tuples of arrays; a None on either side is not compared."""
    if t1 is None or t2 is None:
        return
    if isinstance(t1, tuple):
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    else:
        assert_almost_equal(t1, t2, rtol, atol)
