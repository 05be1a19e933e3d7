"""Decodes batches of records ahead of time, on threads."""

import math
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from mxnet.context import cpu
from mxnet.io.protocol import DataBatch, DataDesc, MXDataIter
from mxnet.io.records.examples import Examples
from mxnet.io.records.order import Plan, Reading, Start
from mxnet.io.records.tasks import RUN, BulkRecipe, Recipe, Rows
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.errors import MXNetError
from remx.core.tensor import Tensor

# Further batches would take memory and add no speed.
_MOST_AHEAD = 4
# One by one, records of this many bytes are so quick that threads would only contend for the GIL.
_TINY = 4096
# Records up to this size are decoded many at a time. Larger ones gain more from stopping early.
_SMALL = 1 << 15
# The limits of a task: the bytes that it reads, the values that it writes, and its images.
# NumPy hands the GIL over at every operation on more than 500 values.
_TASK_BYTES, _TASK_VALUES, _TASK_IMAGES = 1 << 20, 1 << 21, 500


class _Sharing(NamedTuple):
    threads: int
    together: bool
    task_rows: int
    # Batches that are too small to be worth a task each share one.
    task_batches: int
    batches_ahead: int


def _sharing(reading: Reading, examples: Examples, recipe: Recipe) -> _Sharing:
    threads, size = min(reading.preprocess_threads, _processors()), max(examples.usual_bytes, 1)
    ahead = min(max(reading.prefetch_buffer, 1), _MOST_AHEAD)
    if size <= _TINY and not isinstance(recipe, BulkRecipe):
        threads = 1
    if size > _SMALL or not isinstance(recipe, BulkRecipe):
        return _Sharing(threads, False, min(max(_TASK_BYTES // size, 1), RUN), 1, ahead)
    rows = min(_TASK_BYTES // size, _TASK_VALUES // math.prod(reading.data_shape), _TASK_IMAGES)
    if batches := rows // reading.batch_size:
        ahead = max(ahead, (2 * threads + 1) * batches)
        return _Sharing(threads, True, batches * reading.batch_size, batches, ahead)
    tasks = -(-reading.batch_size // max(min(rows, ahead * reading.batch_size // threads), 1))
    return _Sharing(threads, True, -(-reading.batch_size // tasks), 1, ahead)


class _Batch(NamedTuple):
    plan: Plan
    rows: Rows
    first_row: int
    tasks: list[Future[None]]


class RecordIter(MXDataIter):
    """The base of the iterators over image records. Their results depend only on their seeds."""

    def __init__(self, reading: Reading, examples: Examples, recipe: Recipe) -> None:
        super().__init__(reading.batch_size)
        self._reading, self._examples, self._recipe = reading, examples, recipe
        size = self.batch_size
        self.provide_data = [
            DataDesc(reading.data_name, (size, *reading.data_shape), recipe.dtype.type)
        ]
        self.provide_label = [DataDesc(reading.label_name, (size, *recipe.label_shape))]
        self._process = 0
        self._sharing = _sharing(reading, examples, recipe)
        self._ahead: deque[_Batch | MXNetError] = deque()
        self._begin(Start(0, 0))
        self.current_batch = self._finished(self._ahead[0])  # so that faults show here

    def _begin(self, start: Start) -> None:
        self._cancel()
        self._plans, self._following = self._examples.order.batches(start), start
        self._look_ahead()

    def _cancel(self) -> None:
        while self._ahead:
            batch = self._ahead.pop()
            if isinstance(batch, _Batch) and self._process == os.getpid():
                for task in batch.tasks:
                    task.cancel()

    def __del__(self) -> None:
        if hasattr(self, "_ahead"):
            self._cancel()

    def _look_ahead(self) -> None:
        sharing = self._sharing
        if self._process != os.getpid():  # a forked child has none of its parent's threads
            self._process = os.getpid()
            self._pool = ThreadPoolExecutor(sharing.threads, "remx-records")
            self._ahead = deque(
                self._started([x.plan])[0] if isinstance(x, _Batch) else x for x in self._ahead
            )
        while len(self._ahead) + sharing.task_batches <= sharing.batches_ahead:
            plans, faults = [], []
            try:
                for _, plan in zip(range(sharing.task_batches), self._plans):
                    plans.append(plan)
            except MXNetError as error:  # the batches before it are still good
                faults.append(error)
            self._ahead += self._started(plans) if plans else ()
            self._ahead += faults
            if not plans:
                return

    def _started(self, plans: list[Plan]) -> list[_Batch]:
        reading, sharing = self._reading, self._sharing
        source = (reading.seed, plans[0].epoch) if reading.seed_aug is None else (reading.seed_aug,)
        seeds = (*source, reading.part_index)
        rows = Rows(self._examples, self._recipe, plans, self.provide_data[0].shape, seeds)
        fill, numbers = (
            rows.fill_together if sharing.together else rows.fill,
            range(len(rows.places)),
        )
        tasks = [
            self._pool.submit(fill, numbers[first : first + sharing.task_rows])
            for first in numbers[:: sharing.task_rows]
        ]
        return [_Batch(plan, rows, n * self.batch_size, tasks) for n, plan in enumerate(plans)]

    def _finished(self, batch: _Batch | MXNetError) -> DataBatch:
        if isinstance(batch, MXNetError):
            raise batch
        for task in reversed(batch.tasks):  # the last first, to sleep only once
            task.result()
        rows, start, stop = batch.rows, batch.first_row, batch.first_row + self.batch_size
        for row in sorted(rows.faults):
            if start <= row < stop:
                raise rows.faults[row]
        wrap = wrapper_for(cpu())
        data, labels = (wrap(Tensor.adopt(x[start:stop]), None) for x in (rows.data, rows.labels))
        return DataBatch([data], [labels], batch.plan.pad, rows.ids[start:stop])

    def _produce(self) -> DataBatch | None:
        self._look_ahead()
        if not self._ahead:
            return None
        batch = self._ahead.popleft()
        self._look_ahead()
        if isinstance(batch, _Batch):
            self._following = batch.plan.following
        return self._finished(batch)

    def reset(self) -> None:
        first = self._ahead[0] if self._ahead else None
        if not (isinstance(first, _Batch) and first.plan.first == 0):  # or else it is at the start
            self._begin(self._following)


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
