"""Holds gradients to the forward pass alone, since the oracle shares their formulas.

It is asked of one operator at a time: between operators, a factor of 0 rightly makes infinity NaN.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fuzzing.bounds import Bounded
from fuzzing.oracle import Oracle

_STEP = 1e-6
# No slope of the operators that are probed is steeper, and their heads are near 1.
_STEEPEST = 1e4


class Probe:
    """Its methods amend the expected results, and give the number of elements that they speak for."""

    def __init__(self, oracle: Oracle, inputs: Sequence[Bounded], seed: int) -> None:
        self.oracle, self.inputs, self.seed = oracle, inputs, seed
        self.rng = np.random.default_rng(seed)
        shapes = [oracle.types[name].shape for name in oracle.graph.outputs]
        self.plain = oracle.results(
            inputs, seed, [Bounded(self.rng.uniform(1, 2, x)) for x in shapes]
        )

    def zero_where_inert(self, expected: dict[str, Bounded]) -> int:
        """An element that moves no output has a gradient of 0, whatever the heads hold."""
        count = 0
        for position, label in self._gradients():
            # Finite heads only suggest where to look. A gradient that cancels to 0 has an error.
            mask = (self.plain[label].value == 0) & (self.plain[label].errors == 0)
            if mask.any() and self._effect(position, mask) == 0:
                expected[label] = _with_zeros(expected[label], mask, error=0)
                count += int(mask.sum())
        return count

    def finite_where_gentle(self, expected: dict[str, Bounded]) -> int:
        """An element that moves the outputs no more than in proportion has a finite gradient."""
        count = 0
        for position, label in self._gradients():
            x = expected[label]
            if self._effect(position, np.ones(x.value.shape, bool)) < _STEEPEST * _STEP:
                expected[label] = _with_zeros(x, ~np.isfinite(x.value), error=_STEEPEST)
                count += x.value.size
        return count

    def _gradients(self) -> Iterator[tuple[int, str]]:
        inputs = enumerate(self.oracle.graph.inputs)
        return ((position, f"gradient {x.name}") for position, x in inputs if x.is_differentiable)

    def _effect(self, position: int, mask: np.ndarray) -> float:
        """The most that an output moves when these elements of an input move up or down a step."""
        shift, changes = mask * self.rng.uniform(_STEP, 2 * _STEP, mask.shape), []
        for sign in (1, -1):
            moved = [*self.inputs]
            moved[position] = Bounded(moved[position].value + sign * shift)
            for label, x in self.oracle.results(moved, self.seed, []).items():
                changes.append(abs(x.value - self.plain[label].value).max(initial=0))
        return float(np.max(changes))


def _with_zeros(x: Bounded, mask: np.ndarray, error: float) -> Bounded:
    return Bounded(np.where(mask, 0, x.value), np.where(mask, error, x.error))
