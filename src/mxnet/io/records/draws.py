"""Random numbers for rows of batches. A row's own do not depend on which others are drawn with it."""

import math
from typing import Any

import numpy as np

# Enough for every augmentation at once.
_PER_ROW = 72


class Draws:
    """Each call gives an array of (rows, *shape), and uses up that part of every row's numbers."""

    def __init__(self, seeds: tuple[int, ...], rows: range) -> None:
        # The last word keeps these apart from the stream that shuffles the records.
        stream = np.random.PCG64([*(seed % 2**64 for seed in seeds), 1])
        stream.advance(rows.start * _PER_ROW)
        self._left = np.random.Generator(stream).random((len(rows), _PER_ROW))

    def _fractions(self, shape: tuple[int, ...]) -> np.ndarray:
        count = math.prod(shape)
        taken, self._left = self._left[:, :count], self._left[:, count:]
        return taken.reshape(len(taken), *shape)

    def uniform(self, low: Any, high: Any, *shape: int) -> np.ndarray:
        return low + (high - low) * self._fractions(shape)

    def integers(self, low: Any, high: Any, *shape: int) -> np.ndarray:
        """Both ends are included."""
        return low + ((high - low + 1) * self._fractions(shape)).astype(np.int64)

    def normal(self, deviation: float, *shape: int) -> np.ndarray:
        # Box and Muller's way, since it takes a fixed count of numbers.
        radii = np.sqrt(-2 * np.log1p(-self._fractions(shape)))
        return deviation * radii * np.cos(self.uniform(0, 2 * math.pi, *shape))
