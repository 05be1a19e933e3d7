"""Turns sentences into numbers, and into batches of similar lengths."""

import itertools
import random
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.io import DataBatch, DataDesc, DataIter

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Iterable[Iterable[Any]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Any = "\n",
    start_label: int = 0,
    unknown_token: Any = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """The sentences as lists of numbers, and the vocabulary that maps words to them.

    Without `vocab`, words are numbered from `start_label` as they appear. With it, a word that it
    lacks counts as `unknown_token`, which is added under the first free number if need be.
    """
    known = {invalid_key: invalid_label} if vocab is None else vocab
    used = {invalid_label, *known.values()}
    free = (label for label in itertools.count(start_label) if label not in used)

    def label_of(word: Any) -> int:
        if vocab is not None and word not in known:
            if unknown_token is None:
                raise AssertionError(f"{word!r} is not in the vocabulary; give an unknown_token")
            word = unknown_token
        if word not in known:
            known[word] = next(free)
        return known[word]

    return [list(map(label_of, sentence)) for sentence in sentences], known


class BucketSentenceIter(DataIter):
    """Shuffled batches for a language model, whose labels are the data one step ahead.

    Each sentence is padded with `invalid_label` to the shortest of `buckets` that holds it. By
    default, each length that fills a batch is a bucket. An epoch has only whole batches.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        if layout not in ("NT", "TN"):
            raise ValueError(f"layout must be 'NT' or 'TN', not {layout!r}")
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size!r}")
        super().__init__(batch_size)
        self.data_name, self.label_name = data_name, label_name
        self.dtype, self.invalid_label = dtype, invalid_label
        self.layout, self.major_axis = layout, layout.index("N")
        if buckets is None or not len(buckets):
            counts = Counter(map(len, sentences))
            buckets = [length for length, n in counts.items() if length and n >= batch_size]
        self.data = self._padded(sentences, sorted(buckets))
        self.buckets = [table.shape[1] for table in self.data]
        self.default_bucket_key = self.buckets[-1]
        self.provide_data = self._described(data_name, self.default_bucket_key)
        self.provide_label = self._described(label_name, self.default_bucket_key)
        # Each batch, as its bucket's position and its first row.
        self.idx = [
            (bucket, batch * batch_size)
            for bucket, table in enumerate(self.data)
            for batch in range(len(table) // batch_size)
        ]
        self.reset()

    def _padded(self, sentences: Sequence[Sequence[int]], widths: list[int]) -> list[np.ndarray]:
        """A table for each bucket that gets a sentence."""
        homes = np.searchsorted(widths, [len(sentence) for sentence in sentences])
        tables = []
        for bucket, width in enumerate(widths):
            members = np.flatnonzero(homes == bucket).tolist()
            table = np.full((len(members), width), self.invalid_label, self.dtype)
            for row, member in zip(table, members):
                row[: len(sentences[member])] = sentences[member]
            if len(table):
                tables.append(table)
        if not tables:
            raise ValueError(f"none of the {len(sentences)} sentences fits the buckets {widths}")
        if left_out := np.count_nonzero(homes == len(widths)):
            message = f"left out {left_out} sentences longer than the last bucket, {widths[-1]}"
            warnings.warn(message, stacklevel=3)
        return tables

    def _described(self, name: str, width: int) -> list[DataDesc]:
        shape = (width, self.batch_size) if self.major_axis else (self.batch_size, width)
        return [DataDesc(name, shape, layout=self.layout)]

    def reset(self) -> None:
        """Start an epoch, with the batches and the sentences of each bucket in a new order."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for table in self.data:
            np.random.shuffle(table)

    def next(self) -> DataBatch:
        """The next batch, whose `bucket_key` is its length."""
        if self.curr_idx >= len(self.idx):
            raise StopIteration
        bucket, first = self.idx[self.curr_idx]
        self.curr_idx += 1
        words, width = self.data[bucket][first : first + self.batch_size], self.buckets[bucket]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = (
            ndarray.array(x.T if self.major_axis else x, dtype=self.dtype)
            for x in (words, following)
        )
        return DataBatch(
            [data],
            [label],
            pad=0,
            bucket_key=width,
            provide_data=self._described(self.data_name, width),
            provide_label=self._described(self.label_name, width),
        )
