"""Iterators over other iterators."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.io.protocol import BatchHolder, DataBatch, DataDesc, next_or_none

Renames = Sequence[Mapping[str, str]] | None


class ResizeIter(BatchHolder):
    """Epochs of `size` batches from `data_iter`, which restarts whenever it runs out.

    Without `reset_internal`, an epoch continues where the last one stopped.
    """

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _produce(self) -> DataBatch | None:
        if self.cur >= self.size:
            return None
        batch = next_or_none(self.data_iter)
        if batch is None:
            self.data_iter.reset()
            batch = next_or_none(self.data_iter)
        if batch is None:
            raise ValueError("ResizeIter cannot repeat an iterator that has no batches")
        self.cur += 1
        return batch


class _Fetch(threading.Thread):
    """Gets one batch. It is a daemon, so that a source that blocks cannot keep the program alive."""

    def __init__(self, source: Any) -> None:
        super().__init__(name="remx-prefetch", daemon=True)
        self._source = source
        self._outcome: Any = None
        self.start()

    def run(self) -> None:
        try:
            self._outcome = next_or_none(self._source)
        except BaseException as error:
            self._outcome = error

    def result(self) -> DataBatch | None:
        self.join()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome


class PrefetchingIter(BatchHolder):
    """Reads one batch ahead from an iterator, or from several, whose arrays it lists together.

    `rename_data` and `rename_label` have a dict from old names to new ones for each iterator.
    """

    def __init__(
        self, iters: Any, rename_data: Renames = None, rename_label: Renames = None
    ) -> None:
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        self.n_iter = len(self.iters)
        if not self.iters:
            raise ValueError("PrefetchingIter needs at least one iterator")
        for renames in (rename_data, rename_label):
            if renames is not None and len(renames) != self.n_iter:
                raise ValueError(f"{self.n_iter} iterators need as many dicts of new names")
        self.rename_data, self.rename_label = rename_data, rename_label
        first = self.provide_data[0]
        axis = max(0, DataDesc.get_batch_axis(getattr(first, "layout", None)))
        super().__init__(first[1][axis])
        if hasattr(self.iters[0], "default_bucket_key"):
            self.default_bucket_key = self.iters[0].default_bucket_key
        self._read_ahead()

    def _read_ahead(self) -> None:
        self._fetches = list(map(_Fetch, self.iters))

    @property
    def provide_data(self) -> list[Any]:
        """The inputs of all the iterators, under their new names."""
        return _joined(self.iters, "provide_data", self.rename_data)

    @property
    def provide_label(self) -> list[Any]:
        """The same for their labels."""
        return _joined(self.iters, "provide_label", self.rename_label)

    def reset(self) -> None:
        for fetch in self._fetches:
            fetch.join()
        for source in self.iters:
            source.reset()
        self._read_ahead()

    def _produce(self) -> DataBatch | None:
        batches: list[Any] = [fetch.result() for fetch in self._fetches]
        if all(batch is None for batch in batches):
            return None
        if any(batch is None for batch in batches) or len({batch.pad for batch in batches}) > 1:
            raise ValueError("the prefetched iterators differ in their number of examples")
        self._read_ahead()
        data_descs = _joined(batches, "provide_data", self.rename_data)
        label_descs = _joined(batches, "provide_label", self.rename_label)
        return DataBatch(
            _joined(batches, "data"),
            _joined(batches, "label"),
            batches[0].pad,
            batches[0].index,
            getattr(batches[0], "bucket_key", None),
            data_descs or self.provide_data,
            label_descs or self.provide_label,
        )


def _joined(holders: Sequence[Any], field: str, renames: Renames = None) -> list[Any]:
    joined: list[Any] = []
    for number, holder in enumerate(holders):
        items = getattr(holder, field, None) or []
        joined += items if renames is None else [_renamed(x, renames[number]) for x in items]
    return joined


def _renamed(desc: Any, names: Mapping[str, str]) -> DataDesc:
    details = (desc.dtype, desc.layout) if isinstance(desc, DataDesc) else ()
    return DataDesc(names.get(desc[0], desc[0]), desc[1], *details)
