"""Decodes batches of records ahead of time, on threads."""

import itertools
import os
import random
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np

from mxnet.context import cpu
from mxnet.io.protocol import DataBatch, DataDesc, MXDataIter
from mxnet.io.record_order import Plan, Reading, RecordOrder, Start
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.errors import MXNetError
from remx.core.memory import empty
from remx.core.tensor import Tensor
from remx.formats.recordio_header import unpack
from remx.formats.recordio_list import read_list
from remx.runtime.pictures import Picture

# The images of a task share a stream of random numbers, so this must not depend on the threads.
_TASK = 8
# Further batches would take memory and add no speed.
_MOST_AHEAD = 4
# Files of this many bytes decode so quickly that threads would only contend for the GIL.
_TINY = 4096


class Examples:
    """The ids, labels and images of records."""

    def __init__(self, reading: Reading) -> None:
        from remx.formats import images

        self.order, self._channels = RecordOrder(reading), reading.data_shape[0]
        self._decode = images.decode_later
        self._flag = {1: images.GREY, 3: images.COLOR, 4: images.UNCHANGED}[self._channels]
        self._list, self._labels = reading.path_imglist, None
        if self._list:
            if not os.path.isfile(self._list):
                raise MXNetError(f"there is no file {self._list}")
            self._labels = {x.id: np.array(x.labels, np.float32) for x in read_list(self._list)}

    def visit(self, place: int, use: Any, *arguments: Any) -> Any:
        """`use(id, label, content, *arguments)`, with the record's place in any error."""
        reader, offset = self.order.locate(place)
        payload = reader.payload(offset)
        try:
            (_, label, key, _), content = unpack(payload)
            if self._labels is not None:
                if key not in self._labels:
                    raise MXNetError(f"its id, {key}, is not in {self._list}")
                label = self._labels[key]
            return use(key, label, content, *arguments)
        except MXNetError as error:
            raise reader.fault(offset, error) from None

    def picture(self, content: bytes) -> Picture:
        picture = Picture(*self._decode(content, self._flag))
        if picture.shape[2] != self._channels:
            raise MXNetError(f"the image has {picture.shape[2]} channels, not {self._channels}")
        return picture


class Recipe(Protocol):
    dtype: np.dtype
    label_shape: tuple[int, ...]

    def write(self, picture: Picture, label: Any, out: np.ndarray, chance: random.Random) -> Any:
        """Puts an example's planes in `out`, and gives its label."""


class _Batch(NamedTuple):
    plan: Plan
    data: np.ndarray
    labels: np.ndarray
    ids: np.ndarray
    tasks: list[Future[None]]


def _fill(examples: Examples, recipe: Recipe, batch: _Batch, rows: range, seed: int) -> None:
    def write(key: int, label: Any, content: bytes, row: int) -> None:
        batch.labels[row] = recipe.write(examples.picture(content), label, batch.data[row], chance)
        batch.ids[row] = key

    chance = random.Random(seed)
    for row in rows:
        examples.visit(batch.plan.places[row], write, row)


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
        if self._process != os.getpid():  # a forked child has none of its parent's threads
            self._process = os.getpid()
            self._pool = ThreadPoolExecutor(self._thread_count(), "remx-records")
            self._ahead = deque(
                self._started(x.plan) if isinstance(x, _Batch) else x for x in self._ahead
            )
        while len(self._ahead) < min(max(self._reading.prefetch_buffer, 1), _MOST_AHEAD):
            try:
                self._ahead.append(self._started(next(self._plans)))
            except StopIteration:
                return
            except MXNetError as error:  # the batches before it are still good
                self._ahead.append(error)

    def _thread_count(self) -> int:
        sample = itertools.islice(self._examples.order.places(0), _TASK)
        longest = max(self._examples.visit(at, lambda _, __, image: len(image)) for at in sample)
        return min(self._reading.preprocess_threads, _processors()) if longest > _TINY else 1

    def _started(self, plan: Plan) -> _Batch:
        data = empty(self.provide_data[0].shape, self._recipe.dtype)
        data[len(plan.places) :] = 0
        labels = np.zeros(self.provide_label[0].shape, np.float32)
        ids = np.zeros(self.batch_size, np.uint64)
        # Tasks get a batch without the list of tasks, lest a cycle keep its memory.
        bare, reading = _Batch(plan, data, labels, ids, []), self._reading
        source = (reading.seed, plan.epoch) if reading.seed_aug is None else (reading.seed_aug,)
        tasks = []
        for first in range(0, len(plan.places), _TASK):
            rows = range(len(plan.places))[first : first + _TASK]
            seed = hash((*source, reading.part_index, plan.first + first))
            tasks.append(self._pool.submit(_fill, self._examples, self._recipe, bare, rows, seed))
        return bare._replace(tasks=tasks)

    def _finished(self, batch: _Batch | MXNetError) -> DataBatch:
        if isinstance(batch, MXNetError):
            raise batch
        for task in reversed(batch.tasks):  # the last first, to sleep only once
            task.exception()
        for task in batch.tasks:
            task.result()
        wrap = wrapper_for(cpu())
        data, labels = (wrap(Tensor.adopt(x), None) for x in (batch.data, batch.labels))
        return DataBatch([data], [labels], batch.plan.pad, batch.ids)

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
