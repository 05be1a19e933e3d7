"""Holds one program's results to the oracle's."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from fuzzing.actions import OLD_GRADIENT
from fuzzing.oracle import Oracle
from fuzzing.programs import Program
from remx.compiler.agreement import NARROW_TOLERANCE, TOLERANCE, compare
from remx.core.dtypes import float32, is_floating

Results = Mapping[str, np.ndarray]

_TOLERANCES = {
    "float64": 1e-9,
    "float32": TOLERANCE,
    "float16": 2.0**-9,
    "bfloat16": NARROW_TOLERANCE,
}
# Inputs are near 1, so a result with a smaller range than this has come from cancellation.
_LEAST_RANGE = 0.01


class Mismatch(NamedTuple):
    message: str
    # A statement about `results` that should have held.
    assertion: str


class Judge:
    def __init__(self, program: Program, oracle: Oracle, inputs: Results, found: Iterator[Results]):
        self.program, self.inputs, self._unseen = program, inputs, found
        self._seen: list[Results] = []
        # Each way has moved its own statistics, so they are not equal to the last bit.
        self._statistics = {x.name: inputs[x.name] for x in program.graph.having("statistic")}
        self.expected = next(self._results())
        types = oracle.types
        self.types = {f"output {i}": types[name] for i, name in enumerate(program.graph.outputs)}
        self.types |= {name: types[name] for name in inputs}
        self.types |= {f"gradient {name}": types[name] for name in inputs}
        floats = [dtype.name for dtype in oracle.dtypes if is_floating(dtype)]
        self.tolerance = max(map(_TOLERANCES.__getitem__, floats), default=0.0)
        # In 16 bits, or as codes, so many elements are near a threshold that variants miss some.
        self.is_coarse = any(dtype.itemsize < float32.itemsize for dtype in oracle.dtypes)
        # The labels of the results that were off by more than the tolerance, for a good reason.
        self.excused: set[str] = set()
        # Several ways often give the same bits.
        self._accepted: set[tuple[str, bytes]] = set()

    def _results(self) -> Iterator[Results]:
        for number in itertools.count():
            if number == len(self._seen):
                results = next(self._unseen, None)
                if results is None:
                    return
                added = [f"gradient {k}" for k, v in self.program.requests.items() if v == "add"]
                sums = {k: results[k] + OLD_GRADIENT for k in added if k in results}
                self._seen.append({**self._statistics, **results, **sums})
            yield self._seen[number]

    def mismatch(self, found: Results) -> Mismatch | None:
        for label, array in found.items():
            shape, dtype, _ = self.types[label]
            if array.dtype.names:  # MXNet's spelling of bfloat16
                array = array.view(dtype)
            if (array.shape, array.dtype) != (shape, dtype):
                message = f"{label} is {array.dtype}{array.shape}, not {dtype}{shape}"
                own = f"results[{label!r}]"
                return Mismatch(message, f"({own}.shape, {own}.dtype.name) == {shape, dtype.name}")
            if (key := (label, array.tobytes())) in self._accepted:
                continue
            is_computed = label in self.expected and is_floating(dtype)
            mismatch = (self._approximately if is_computed else self._exactly)(label, array)
            if mismatch is not None:
                return mismatch
            self._accepted.add(key)
        return None

    def _exactly(self, label: str, found: np.ndarray) -> Mismatch | None:
        expected = self.expected[label] if label in self.expected else self.inputs[label]
        if found.tobytes() == expected.tobytes():
            return None
        wrong = np.argwhere(np.atleast_1d((found != expected) & (expected == expected)))
        if not len(wrong):
            return None
        at = tuple(map(int, wrong[0]))[: found.ndim]
        message = f"{label}: at {list(at)} it is {found[at]}, not {expected[at]}"
        return Mismatch(message, _assertion(label, at, float(expected[at]), 0))

    def _approximately(self, label: str, found: np.ndarray) -> Mismatch | None:
        expected = self.expected[label]
        if self.program.kind == "special" and label.startswith("gradient"):
            # A kernel may or may not multiply NaN by a zero, of padding or of a closed gate.
            both = np.isfinite(expected) & np.isfinite(found)
            found = np.where(both, found, expected.astype(found.dtype))

        def variants() -> Iterator[list[np.ndarray]]:
            self.excused.add(label)
            return ([results[label]] for results in itertools.islice(self._results(), 1, None))

        limits = {"anywhere": self.is_coarse, "least_ranges": [_LEAST_RANGE]}
        wrong = compare([found], [expected], self.tolerance, variants, **limits).difference
        if wrong is None:
            return None
        return Mismatch(
            f"{label}: {wrong}", _assertion(label, wrong.element, wrong.expected, wrong.allowed)
        )


def _assertion(label: str, at: tuple[int, ...], expected: float, allowed: float) -> str:
    found = f"float(results[{label!r}][{at}])"
    return f"np.isclose({found}, float('{expected:.9g}'), 0, {allowed:.3g}, equal_nan=True)"
