"""Iteration over a data set in batches."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mxnet.context import cpu_pinned
from mxnet.gluon.data._batching import (
    Batchify,
    default_batchify_fn,
    default_mp_batchify_fn,
    loader_of,
)
from mxnet.gluon.data._seeding import seeds_for_one_pass
from mxnet.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from mxnet.ndarray import NDArray
from remx.core.errors import SettingError

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]


def _as_in_context(data: Any, ctx: Any) -> Any:
    """`data` with its NDArrays, however deep in lists and tuples, in the context `ctx`."""
    if isinstance(data, list | tuple):
        return [_as_in_context(item, ctx) for item in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data


class _MultiWorkerIter:
    """One pass over batches that a pool makes `prefetch` ahead, given in the sampler's order.

    As it stands it drives a `multiprocessing.Pool` whose `worker_fn` returns pickled batches.
    GluonCV builds on that, and on the names of the attributes.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Batchify,
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] | None = None,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._dataset, self._data_loader, self._timeout = dataset, data_loader, timeout
        self._pinned = cpu_pinned(pin_device_id) if pin_memory else None
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _submit(self, indices: Any) -> Any:
        arguments = (indices, self._batchify_fn, self._dataset)
        return self._worker_pool.apply_async(self._worker_fn, arguments)

    def _unpack(self, reply: Any) -> Any:
        return pickle.loads(reply) if self._dataset is None else reply

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            self._data_buffer[self._sent_idx] = self._submit(indices)
            self._sent_idx += 1

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        result = self._data_buffer.pop(self._rcvd_idx)
        self._rcvd_idx += 1
        try:
            batch = self._unpack(result.get(self._timeout))
        except StopIteration as error:  # it would pass for the end of the data
            raise RuntimeError("a DataLoader worker raised StopIteration") from error
        return batch if self._pinned is None else _as_in_context(batch, self._pinned)

    def next(self) -> Any:
        return next(self)

    def __iter__(self) -> "_MultiWorkerIter":
        return self

    def __len__(self) -> int:
        return len(self._batch_sampler)


class _SeededPass(_MultiWorkerIter):
    """A pass over the loader's own pools, whose workers already hold the data set."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._seeds = seeds_for_one_pass()
        super().__init__(*args, **kwargs)

    def _submit(self, indices: Any) -> Any:
        return self._worker_pool.submit(indices, next(self._seeds))

    def _unpack(self, reply: Any) -> Any:
        return reply


class DataLoader:
    """Batches of a data set's samples, which `batchify_fn` merges (by default, stacks).

    The batches are those of `batch_sampler`, or else `batch_size` at a time from `sampler`, or
    else from all indices, shuffled or not. For `last_batch`, see BatchSampler.

    With `num_workers`, that many processes (or with `thread_pool`, threads) keep `prefetch`
    batches ready, by default two each; `timeout` is how many seconds to wait for one. Processes
    start at the first pass, with a copy of the data set, and end with the loader. In them, the
    streams of `mx.random`, `numpy.random` and `random` differ for every batch, and are
    reproducible if the program seeded them. `auto_reload` starts on each pass before it is asked for.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Iterable[Any] | None = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Batchify | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
    ) -> None:
        if timeout is not None and timeout <= 0:
            raise SettingError(f"timeout must be a positive number of seconds, not {timeout}")
        if batch_sampler is None:
            batch_sampler = _batches(dataset, batch_size, shuffle, sampler, last_batch)
        elif shuffle or any(given is not None for given in (batch_size, sampler, last_batch)):
            raise ValueError("batch_sampler excludes batch_size, shuffle, sampler and last_batch")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = default_batchify_fn if batchify_fn is None else batchify_fn
        self._num_workers, self._thread_pool, self._timeout = (
            max(num_workers, 0),
            thread_pool,
            timeout,
        )
        self._prefetch = max(2 * num_workers if prefetch is None else int(prefetch), 0)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._worker_pool: Any = None
        self._iter: Iterator[Any] | None = None
        self.auto_reload = auto_reload
        if auto_reload:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        batches = self._new_pass() if self._iter is None else self._iter
        self._iter = self._new_pass() if self.auto_reload and self._num_workers else None
        return batches

    def refresh(self) -> None:
        """Start on the next pass now, dropping what was prepared for it."""
        self._iter = self._new_pass()

    def clean(self) -> None:
        """Drop what was prepared for the next pass."""
        self._iter = None

    def _new_pass(self) -> Iterator[Any]:
        load = loader_of(self._dataset, self._batchify_fn)
        if not self._num_workers:
            batches = (load(indices) for indices in self._batch_sampler)
            pinned = cpu_pinned(self._pin_device_id)
            return (
                (_as_in_context(batch, pinned) for batch in batches)
                if self._pin_memory
                else batches
            )
        if self._worker_pool is None or not self._worker_pool.usable:
            from mxnet.gluon.data._workers import ProcessPool, ThreadPool

            count = self._num_workers
            self._worker_pool = (
                ThreadPool(load, count)
                if self._thread_pool
                else ProcessPool(load, count, self._timeout)
            )
        return _SeededPass(
            self._worker_pool,
            self._batchify_fn,
            self._batch_sampler,
            self._pin_memory,
            self._pin_device_id,
            prefetch=self._prefetch,
            timeout=self._timeout,
        )


def _batches(
    dataset: Any, batch_size: int | None, shuffle: bool, sampler: Any, last_batch: str | None
) -> BatchSampler:
    if batch_size is None:
        raise ValueError("DataLoader needs a batch_size or a batch_sampler")
    if sampler is None:
        sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
    elif shuffle:
        raise ValueError("sampler decides the order, so shuffle cannot be given with it")
    return BatchSampler(sampler, batch_size, last_batch or "keep")
