"""Batches from arrays in memory or in an HDF5 file."""

import operator
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.io.protocol import DataDesc, DataIter
from mxnet.ndarray import NDArray
from mxnet.ndarray.wrapping import wrapper_for
from remx.core.sparse import Compressed, SparseTensor
from remx.core.tensor import Tensor
from remx.runtime.array import read_ordered

_ENDINGS = ("pad", "discard", "roll_over")


class NDArrayIter(DataIter):
    """Batches of `data` and `label`, each an array, a list of arrays or a dict of them by name.

    Arrays other than NDArrays and SciPy's become float32. Examples that do not fill a last batch
    are completed from the first ones (`pad`), dropped (`discard`, which csr data needs), or put
    in front of the next epoch (`roll_over`). Shuffling draws from `numpy.random`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(operator.index(batch_size))
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self._axis = DataDesc.get_batch_axis(layout)
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        self.data_list = [source for _, source in self.data + self.label]
        self.num_source = len(self.data_list)
        self._check()
        self.num_data = self.data_list[0].shape[self._axis]
        # The examples in this epoch's order; `_queue` has those that rolled over in front.
        self.idx = np.arange(self.num_data)
        self._permutation = self.idx.copy()
        self._start_epoch(self.idx[:0])

    def _check(self) -> None:
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {self.batch_size}")
        if self.last_batch_handle not in _ENDINGS:
            raise ValueError(
                f"last_batch_handle must be one of {_ENDINGS}, not {self.last_batch_handle!r}"
            )
        if not self.data:
            raise ValueError("NDArrayIter needs at least one array of data")
        shapes = [(name, source.shape) for name, source in self.data + self.label]
        if self._axis < 0 or any(len(shape) <= self._axis for _, shape in shapes):
            raise ValueError(f"the layout {self.layout!r} gives no batch axis for {shapes}")
        counts = [shape[self._axis] for _, shape in shapes]
        if min(counts) < counts[0]:
            raise ValueError(f"the arrays differ in their number of examples: {shapes}")
        if max(counts) > counts[0]:
            warnings.warn(f"only the first {counts[0]} examples are used of {shapes}", stacklevel=3)
        has_csr = any(getattr(source, "stype", None) == "csr" for source in self.data_list)
        if has_csr and self.last_batch_handle != "discard":
            raise NotImplementedError("csr data needs last_batch_handle='discard'")

    def _described(self, sources: list[tuple[str, Any]]) -> list[DataDesc]:
        descs = []
        for name, source in sources:
            shape = list(source.shape)
            shape[self._axis] = self.batch_size
            dtype = source.dtype if isinstance(source, NDArray) else np.float32
            descs.append(DataDesc(name, tuple(shape), dtype, self.layout))
        return descs

    @property
    def provide_data(self) -> list[DataDesc]:
        """The names, shapes and dtypes of a batch's inputs."""
        return self._described(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The same for its labels."""
        return self._described(self.label)

    def _start_epoch(self, carried: np.ndarray) -> None:
        if self.shuffle:
            # Each epoch reorders the last, so a seed gives the batches that it gives in MXNet.
            np.random.shuffle(self._permutation)
            self.idx = self.idx[self._permutation]
        self._queue = np.concatenate([carried, self.idx])
        self._carried = len(carried)
        self.cursor = -self.batch_size

    def reset(self) -> None:
        """Begin another epoch, in a new order if shuffling."""
        rest = self._queue[self.cursor :]
        stopped_short = self.cursor >= 0 and len(rest) < self.batch_size
        rolls = stopped_short and self.last_batch_handle == "roll_over"
        self._start_epoch(rest if rolls else rest[:0])

    def hard_reset(self) -> None:
        """Like `reset`, but nothing rolls over."""
        self._start_epoch(self.idx[:0])

    def _is_at_batch(self) -> bool:
        needed = 1 if self.last_batch_handle == "pad" else self.batch_size
        return 0 <= self.cursor <= len(self._queue) - needed

    def iter_next(self) -> bool:
        if self.cursor < 0 or self._is_at_batch():
            self.cursor += self.batch_size
        return self._is_at_batch()

    def _gathered(self, sources: list[tuple[str, Any]]) -> list[NDArray]:
        if not self._is_at_batch():
            raise RuntimeError("there is no batch here; call iter_next, or reset at the end")
        positions = np.arange(self.cursor, self.cursor + self.batch_size) % len(self._queue)
        return [_take(source, self._queue[positions], self._axis) for _, source in sources]

    def getdata(self) -> list[NDArray]:
        return self._gathered(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._gathered(self.label)

    def getpad(self) -> int:
        """How many examples are filling; or, as in MXNet, how many rolled over into this batch."""
        if self.last_batch_handle == "pad":
            return max(0, self.cursor + self.batch_size - len(self._queue))
        return self._carried if self.cursor == 0 else 0


def _named(given: Any, name: str) -> list[tuple[str, Any]]:
    if given is None:
        pairs = []
    elif isinstance(given, Mapping):
        pairs = [(key, given[key]) for key in sorted(given)]
    elif isinstance(given, list | tuple) and len(given) != 1:
        pairs = [(f"_{number}_{name}", array) for number, array in enumerate(given)]
    else:
        pairs = [(name, given[0] if isinstance(given, list | tuple) else given)]
    return [(key, _source(key, array)) for key, array in pairs]


def _source(name: str, array: Any) -> Any:
    on_disk = "h5py" in sys.modules and isinstance(array, sys.modules["h5py"].Dataset)
    if on_disk or isinstance(array, NDArray):
        return array
    if np.isscalar(array):
        raise TypeError(f"{name} is {array!r}, not an array; a list holds one array for each input")
    return nd.array(array)


def _take(source: Any, examples: np.ndarray, axis: int) -> NDArray:
    if not isinstance(source, NDArray):
        # HDF5 reads only ascending positions, once each.
        distinct, order = np.unique(examples, return_inverse=True)
        key = (*[slice(None)] * axis, distinct)
        return nd.array(source[key].take(order, axis))
    wrap, contents = wrapper_for(source.context), read_ordered(source.tensor)
    if not isinstance(contents, Compressed):
        return wrap(Tensor.adopt(np.ascontiguousarray(contents.take(examples, axis))), None)
    if axis:
        raise ValueError("the batch axis of sparse data must be its first")
    return wrap(SparseTensor(_sparse_rows(contents, examples)), None)


def _sparse_rows(matrix: Compressed, rows: np.ndarray) -> Compressed:
    if matrix.indptr is not None:
        return matrix.csr_rows(rows)
    after = np.searchsorted(matrix.indices, rows, "right")
    stored = np.flatnonzero(after > np.searchsorted(matrix.indices, rows)).astype(np.int64)
    return Compressed((len(rows), *matrix.shape[1:]), matrix.at(rows[stored]), stored)
