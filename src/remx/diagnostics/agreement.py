"""Decides whether results agree with a reference, allowing for what rounding can explain."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from remx.core.dtypes import float32, float64, is_floating

Arrays = Sequence[np.ndarray]

# As shares of a result's range: for float32, and for a few roundings to bfloat16.
TOLERANCE, NARROW_TOLERANCE = 1e-4, 2.0**-6

# How many times further than its variants a result may be from the reference.
_SPREADS = 4
_HASHES = (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35)
# Kernels may flush what is smaller to zero.
_SMALLEST = float(np.finfo(float32).tiny)


class Difference(NamedTuple):
    """The element of a result that is furthest beyond what is allowed."""

    result: int
    element: tuple[int, ...]
    found: float
    expected: float
    allowed: float
    # How many of its elements differ, and how many it has.
    differing: int
    size: int

    def __str__(self) -> str:
        return (
            f"{self.differing:,} of {self.size:,} elements differ; at {list(self.element)} it is "
            f"{self.found:.8g} where NumPy gives {self.expected:.8g} (±{self.allowed:.2g} allowed)"
        )


class Verdict(NamedTuple):
    difference: Difference | None
    # The largest error, as a share of the range, in any floating result.
    error: float


def range_of(array: np.ndarray) -> float:
    """From the least finite value to the greatest, with zero among them."""
    values = np.asarray(array, np.float64)
    finite = np.isfinite(values)
    return float(values.max(initial=0, where=finite) - values.min(initial=0, where=finite))


def _distance(found: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Infinite where NaN or infinity do not match."""
    distance = np.atleast_1d(np.abs(np.subtract(found, expected, dtype=np.float64)))
    if not np.isfinite(distance).all():
        distance[np.isnan(distance)] = np.inf
        distance[(found == expected) | (np.isnan(found) & np.isnan(expected))] = 0
    return distance


def nudged(inputs: Arrays, size: float) -> Iterator[list[np.ndarray]]:
    """Variants of the inputs, with float32 and float64 values moved by up to `size` of themselves.

    Equal values move alike, so ties stay ties. Whole numbers may be indices, and stay. Each variant
    is followed by its opposite, so that one of the two crosses any threshold that is near.
    """

    def moved(array: np.ndarray, multiplier: int, step: float) -> np.ndarray:
        if array.dtype not in (float32, float64):
            return array
        bits = array.astype(float32, copy=False).view(np.uint32)
        shares = (bits * np.uint32(multiplier)) / 2.0**31 - 1
        return np.where(array == np.rint(array), array, array * (1 + step * shares)).astype(
            array.dtype
        )

    for multiplier in _HASHES:
        for step in (size, -size):
            yield [moved(array, multiplier, step) for array in inputs]


class _Comparison:
    """One result against its reference."""

    def __init__(self, found: np.ndarray, expected: np.ndarray, share: float, floor: float) -> None:
        self.dtype = found.dtype
        self.found, self.expected = self._rounded(found), self._rounded(expected)
        self.range = max(range_of(self.expected), floor)
        self.distance = _distance(self.found, self.expected)
        # Wide codes pass through float32, which cannot count them all.
        one_code = max(float(found.dtype.kind != "b"), TOLERANCE * self.range)
        self.basic = max(share * self.range, _SMALLEST) if is_floating(found.dtype) else one_code
        self.allowed = np.broadcast_to(self.basic, self.distance.shape)

    def _rounded(self, array: np.ndarray) -> np.ndarray:
        """So that the reference overflows where the result must."""
        rounded = np.asarray(array).astype(self.dtype, copy=False)
        return rounded if self.dtype == float32 else rounded.astype(np.float64)

    def holds(self) -> bool:
        return bool((self.distance <= self.allowed).all())

    def allow_for(self, variant: np.ndarray, anywhere: bool) -> None:
        variant = self._rounded(variant)
        spread = _distance(variant, self.expected)
        # A variant that overflows excuses only the same overflow.
        unbounded = np.isinf(spread)
        self.distance[unbounded & (_distance(self.found, variant) <= self.basic)] = 0
        spread[unbounded] = 0
        spread = spread.max(initial=0) if anywhere else spread
        self.allowed = np.maximum(self.allowed, self.basic + _SPREADS * spread)

    def difference(self, result: int) -> Difference:
        excess = self.distance - self.allowed
        at = int(excess.argmax())
        element = tuple(map(int, np.unravel_index(at, self.found.shape)))
        values = [float(array.flat[at]) for array in (self.found, self.expected, self.allowed)]
        return Difference(result, element, *values, int((excess > 0).sum()), excess.size)  # type: ignore[arg-type, call-arg]


def compare(
    found: Arrays,
    expected: Arrays,
    tolerance: float,
    variants: Callable[[], Iterable[Arrays]],
    anywhere: bool = False,
    least_ranges: Sequence[float] = (),
) -> Verdict:
    """Floats must be within `tolerance` of their range, and integers within one.

    A sum that cancels, or a value at a threshold, defeats any such bound. So only if it fails are
    `variants` of the reference computed, which rounding could as well have given, and an element
    may then be a few times as far off as they are: there, or `anywhere` in its array.
    """
    with np.errstate(all="ignore"):
        floors = least_ranges or [0.0] * len(found)
        pairs = [_Comparison(x, y, tolerance, f) for x, y, f in zip(found, expected, floors)]
        failing = {position: pair for position, pair in enumerate(pairs) if not pair.holds()}
        for variant in variants() if failing else ():
            for position, pair in failing.items():
                pair.allow_for(variant[position], anywhere)
            failing = {position: pair for position, pair in failing.items() if not pair.holds()}
            if not failing:
                break
        first = next((pair.difference(position) for position, pair in failing.items()), None)
    errors = [
        float(pair.distance.max(initial=0)) / pair.range
        for pair in pairs
        if pair.range and is_floating(pair.dtype)
    ]
    return Verdict(first, max(errors, default=0.0))
