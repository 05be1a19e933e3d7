"""Iterators that stream their batches from text files."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from mxnet.context import cpu
from mxnet.io.options import parse_option
from mxnet.io.protocol import DataBatch, DataDesc, MXDataIter
from mxnet.io.text_formats import ExampleLines, csv_rows, libsvm_rows
from mxnet.ndarray import NDArray
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.dtypes import as_dtype
from remx.core.errors import MXNetError
from remx.core.notices import warn_once
from remx.core.sparse import Compressed, SparseTensor
from remx.core.tensor import Tensor

# These tune MXNet's reading threads and pinned memory, and change no value.
_HINTS = frozenset({"prefetch_buffer", "preprocess_threads", "ctx", "device_id", "verbose"})
# Applies a parser to a batch's lines.
_Parsed = Callable[[Callable[[list[str]], Any]], Any]


class _LineIter(MXDataIter):
    """Batches of the examples on the lines of files.

    With `round_batch`, a last batch is completed from the start of the data, and the next epoch
    goes on from there. Without it, the rest of that batch repeats the one before.
    """

    _has_comments = False

    def __init__(
        self,
        data: Any,
        label: Any,
        batch_size: int,
        round_batch: Any,
        names: tuple[str, str],
        hints: Mapping[str, Any],
        part: tuple[int, int] = (0, 1),
    ) -> None:
        super().__init__(int(batch_size))
        for name in sorted(hints.keys() - _HINTS):
            warn_once(f"{type(self).__name__} does not take {name}, which has no effect")
        if self.batch_size < 1:
            raise MXNetError(f"batch_size must be positive, not {batch_size}")
        self._data_source, sources = data, [data] if label in (None, "NULL") else [data, label]
        self._examples = [ExampleLines(source, self._has_comments) for source in sources]
        self._wraps = round_batch is None or parse_option("round_batch", bool, round_batch)
        self._span = self._span_of(*part)
        self._restart()
        first = self._produce()
        if first is None:
            raise MXNetError(f"{data} has no examples to read")
        self.current_batch = first
        self.provide_data, self.provide_label = (
            [DataDesc(name, array.shape, array.dtype)]
            for name, array in zip(names, first.data + first.label)
        )
        self._restart()

    def _arrays(self, data: _Parsed, labels: _Parsed | None = None) -> tuple[Any, Any]:
        raise NotImplementedError

    def _span_of(self, index: int, count: int) -> tuple[int, int | None]:
        if not 0 <= index < count:
            raise MXNetError(f"there is no part_index {index} among num_parts={count}")
        if count == 1:
            return 0, None
        total = sum(1 for _ in self._examples[0])
        return -(-total * index // count), -(-total * (index + 1) // count)

    def _restart(self) -> None:
        self._lines = [itertools.islice(examples, *self._span) for examples in self._examples]
        self._position = self._span[0]
        self._previous: list[list[Any]] = [[] for _ in range(1 + len(self._lines))]
        self._wrapped = False

    def reset(self) -> None:
        if self._wrapped:
            self._wrapped = False
        else:
            self._restart()

    def _take(self, count: int) -> list[list[Any]]:
        """The next examples' positions, their data's lines and any labels' lines."""
        first, texts = self._position, [list(itertools.islice(x, count)) for x in self._lines]
        self._position += min(map(len, texts))
        if len(texts[0]) != len(texts[-1]):
            has_labels_left = len(texts[0]) < len(texts[-1])
            place = self._examples[has_labels_left].place(self._position)
            raise MXNetError(
                f"{place}: the {'data' if has_labels_left else 'labels'} ended before this line"
            )
        return [list(range(first, self._position)), *texts]

    def _produce(self) -> DataBatch | None:
        size = self.batch_size
        columns = self._take(0 if self._wrapped else size)
        if not columns[0]:
            return None
        pad = size - len(columns[0])
        if not self._wraps:
            columns = [
                x + (earlier[len(x) :] or x[-1:] * pad)
                for x, earlier in zip(columns, self._previous)
            ]
        while len(columns[0]) < size:
            self._restart()
            self._wrapped = True
            filling = self._take(size - len(columns[0]))
            if not filling[0]:
                raise MXNetError(f"{self._data_source} was emptied while it was being read")
            columns = [x + more for x, more in zip(columns, filling)]
        positions, *texts = self._previous = columns
        data, label = self._arrays(
            *(partial(x.parsed, positions, own) for x, own in zip(self._examples, texts))
        )
        index = np.fromiter(positions, np.uint64, size) - np.uint64(self._span[0])
        return DataBatch([_as_ndarray(data)], [_as_ndarray(label)], pad, index)


class CSVIter(_LineIter):
    """Dense batches from a file, or a directory of files, with one example on each line.

    The labels are zeros unless `label_csv` has a line for each example. The examples can be cut
    into `num_parts` runs of equal length, of which this iterator reads `part_index`. `delimiter`,
    which MXNet lacks, is what stands between the values in both files.
    """

    def __init__(
        self,
        *,
        data_csv: Any,
        data_shape: Any,
        batch_size: int,
        label_csv: Any = None,
        label_shape: Any = (1,),
        round_batch: bool = True,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        num_parts: int = 1,
        part_index: int = 0,
        delimiter: str = ",",
        **hints: Any,
    ) -> None:
        if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '.+-"\r\n':
            raise MXNetError(
                f"delimiter must be one character that no number has, not {delimiter!r}"
            )
        self._delimiter = delimiter
        self._shapes = _shape("data_shape", data_shape), _shape("label_shape", label_shape)
        self._dtype = as_dtype("float32" if dtype is None else dtype)
        names, part = (data_name, label_name), (int(part_index), int(num_parts))
        super().__init__(data_csv, label_csv, batch_size, round_batch, names, hints, part)

    def _table(self, parsed: _Parsed, shape: tuple[int, ...]) -> np.ndarray:
        rows = parsed(lambda x: csv_rows(x, math.prod(shape), self._dtype, self._delimiter))
        return rows.reshape(len(rows), *shape)

    def _arrays(self, data: _Parsed, labels: _Parsed | None = None) -> tuple[Any, Any]:
        values = self._table(data, self._shapes[0])
        if labels is None:
            return values, np.zeros(len(values), self._dtype)
        targets = self._table(labels, self._shapes[1])
        return values, targets[:, 0] if self._shapes[1] == (1,) else targets


class LibSVMIter(_LineIter):
    """csr batches from lines of the form `label index:value ...`, whose indices count from 0.

    With `label_libsvm`, the labels are csr too, and are the pairs in that file. The examples can
    be cut into `num_parts` runs of equal length, of which this iterator reads `part_index`.
    """

    _has_comments = True

    def __init__(
        self,
        *,
        data_libsvm: Any,
        data_shape: Any,
        batch_size: int,
        label_libsvm: Any = None,
        label_shape: Any = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **hints: Any,
    ) -> None:
        shapes = _shape("data_shape", data_shape), _shape("label_shape", label_shape)
        if len(shapes[0]) != 1 or len(shapes[1]) != 1:
            raise MXNetError(f"LibSVM rows have one dimension, but the shapes are {shapes}")
        if label_libsvm in (None, "NULL") and shapes[1] != (1,):
            raise MXNetError(f"label_shape={shapes[1]} needs label_libsvm")
        dtype = as_dtype("float32" if dtype is None else dtype)
        self._parsers = [partial(libsvm_rows, width=width, dtype=dtype) for (width,) in shapes]
        names, part = (data_name, label_name), (int(part_index), int(num_parts))
        super().__init__(data_libsvm, label_libsvm, batch_size, round_batch, names, hints, part)

    def _arrays(self, data: _Parsed, labels: _Parsed | None = None) -> tuple[Any, Any]:
        leading, matrix = data(self._parsers[0])
        return matrix, leading if labels is None else labels(self._parsers[1])[1]


def _shape(name: str, given: Any) -> tuple[int, ...]:
    shape = parse_option(name, tuple[int, ...], given)
    if min(shape, default=0) < 1:
        raise MXNetError(f"{name} must be a tuple of positive integers, not {given!r}")
    return shape


def _as_ndarray(value: np.ndarray | Compressed) -> NDArray:
    if isinstance(value, Compressed):
        return wrapper_for(cpu())(SparseTensor(value, copy=False), None)
    return wrapper_for(cpu())(Tensor.adopt(np.ascontiguousarray(value)), None)
