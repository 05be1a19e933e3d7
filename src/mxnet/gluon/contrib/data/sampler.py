"""Visiting a data set in strides."""

from collections.abc import Iterator
from itertools import chain

from mxnet.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Every `interval`-th index below `length` from 0, then with `rollover` from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if interval < 1:
            raise ValueError(f"interval must be at least 1, not {interval!r}")
        starts = range(min(interval, length) if rollover else 1)
        self._passes = [range(start, length, interval) for start in starts]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._passes)

    def __len__(self) -> int:
        return sum(map(len, self._passes))
