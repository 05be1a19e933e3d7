"""Orders in which to visit a data set."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np


class Sampler:
    """An iterable of indices that knows its length."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class _FixedSampler(Sampler):
    _indices: range | list[int]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class SequentialSampler(_FixedSampler):
    """`length` consecutive indices from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._indices = range(start, start + length)


class FilterSampler(_FixedSampler):
    """The indices of the samples for which `fn` is true."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]


class RandomSampler(Sampler):
    """The indices below `length`, shuffled anew each time by NumPy's global generator."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(np.random.permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class BatchSampler(Sampler):
    """Lists of `batch_size` indices from another sampler.

    `last_batch` says what to do with a shorter remainder: "keep" it, "discard" it, or "rollover"
    to the start of the next pass.
    """

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(
                f"last_batch must be 'keep', 'discard' or 'rollover', not {last_batch!r}"
            )
        if batch_size < 1 or batch_size != int(batch_size):
            raise ValueError(f"batch_size must be a positive whole number, not {batch_size!r}")
        self._sampler, self._batch_size, self._last_batch = sampler, int(batch_size), last_batch
        self._carried: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        indices, self._carried = chain(self._carried, self._sampler), []
        while batch := list(islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch
            elif self._last_batch == "rollover":
                self._carried = batch

    def __len__(self) -> int:
        full, remainder = divmod(len(self._carried) + len(self._sampler), self._batch_size)
        return full + (remainder > 0 and self._last_batch == "keep")
