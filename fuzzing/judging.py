"""Holds one program's results to the oracle's, each element within its own bound."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fuzzing.bounds import Bounded, distance
from remx.core.dtypes import float64, is_floating
from remx.core.types import TensorType


class Mismatch(NamedTuple):
    message: str
    # A statement about `results` that should have held.
    assertion: str


class Judge:
    def __init__(self, expected: Mapping[str, Bounded], types: Mapping[str, TensorType]) -> None:
        self.expected, self.types = expected, types
        # Several ways often give the same bits.
        self._accepted: set[tuple[str, bytes]] = set()
        # The oracle is dense, so each way's storage is held to that of the first to report it.
        self._storage: dict[str, Any] = {}

    def mismatch(
        self, results: Mapping[str, np.ndarray], storage: Mapping[str, Any]
    ) -> Mismatch | None:
        for label, array in results.items():
            shape, dtype, _ = self.types[label]
            if array.dtype.names:  # MXNet's spelling of bfloat16
                array = array.view(dtype)
            if (array.shape, array.dtype) != (shape, dtype):
                message = f"{label} is {array.dtype}{array.shape}, not {dtype}{shape}"
                own = f"results[{label!r}]"
                return Mismatch(message, f"({own}.shape, {own}.dtype.name) == {shape, dtype.name}")
            if (key := (label, array.tobytes())) not in self._accepted:
                if mismatch := _compare(label, array, self.expected[label]):
                    return mismatch
                self._accepted.add(key)
        for label, found in storage.items():
            if found != (first := self._storage.setdefault(label, found)):
                message = f"{label}: {found!s:.60} here, but {first!s:.60} in an earlier way"
                return Mismatch(message, f"storage[{label!r}] == {first!r}")
        return None


def _compare(label: str, found: np.ndarray, expected: Bounded) -> Mismatch | None:
    if not is_floating(found.dtype) and expected.is_exact:
        is_wrong = found != expected.value
    else:
        apart = distance(found.astype(float64), expected.value)
        is_wrong = ~(apart <= expected.error) & ~np.isnan(expected.error)
    if not is_wrong.any():
        return None
    at = tuple(map(int, np.unravel_index(is_wrong.argmax(), found.shape)))
    right, allowed = float(expected.value[at]), expected.errors[at]
    message = (
        f"{label}: {is_wrong.sum():,} of {found.size:,} elements differ; at {list(at)} it is "
        f"{float(found[at]):.8g}, not {right:.8g} (±{allowed:.2g} allowed)"
    )
    own = f"float(results[{label!r}][{at}])"
    return Mismatch(
        message, f"np.isclose({own}, float('{right!r}'), 0, {allowed:.3g}, equal_nan=True)"
    )
