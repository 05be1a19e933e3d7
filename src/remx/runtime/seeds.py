"""The stream of seeds that random operators draw from, in the order in which they are called."""

import itertools
import os

import numpy as np

from remx.core.tensor import Tensor


class SeedStream:
    def __init__(self) -> None:
        self.reset(int.from_bytes(os.urandom(8), "little"))

    def reset(self, seed: int) -> None:
        self._state = (seed % 2**64, itertools.count())

    def draw(self) -> Tensor:
        """Two 64-bit words that differ from every other draw since the last reset."""
        seed, counter = self._state
        return Tensor.adopt(np.array([seed, next(counter)], np.uint64))


seeds = SeedStream()
