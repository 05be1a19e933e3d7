"""The iterator over MNIST's files."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from mxnet import ndarray
from mxnet.context import cpu
from mxnet.io.options import Batching, require, shared_out
from mxnet.io.protocol import DataBatch, DataDesc, MXDataIter
from remx.formats.byte_arrays import read_idx


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options(Batching):
    image: str = "./train-images-idx3-ubyte"
    label: str = "./train-labels-idx1-ubyte"
    batch_size: int = 128
    shuffle: bool = True
    flat: bool = False
    dtype: str = "float32"
    silent: bool = False
    # MXNet's examples pass these, which are only checked.
    input_shape: tuple[int, ...] = ()
    data_shape: tuple[int, ...] = ()


class MNISTIter(MXDataIter):
    """Whole batches from the idx files `image` and `label`, as grey levels divided by 256.

    Images are (1, height, width), or rows if `flat`. `shuffle` draws one order for all epochs.
    """

    def __init__(self, **options: Any) -> None:
        (given,) = shared_out("MNISTIter", options, _Options)
        super().__init__(given.batch_size)
        for path in (given.image, given.label):
            require(Path(path).is_file(), f"there is no file {path}")
        images, self._labels = read_idx(Path(given.image), 3), read_idx(Path(given.label), 1)
        count, height, width = images.shape
        require(count == len(self._labels), f"{count} images have {len(self._labels)} labels")
        for stated in filter(None, (given.input_shape, given.data_shape)):
            require(np.prod(stated) == height * width, f"the images do not have the shape {stated}")
        shape = (height * width,) if given.flat else (1, height, width)
        self._images, self._dtype = images.reshape(count, *shape), np.dtype(given.dtype)
        require(self._dtype.kind == "f", f"dtype must be floating, not {given.dtype}")
        start, stop = (count * (given.part_index + end) // given.num_parts for end in (0, 1))
        self._order = np.arange(start, stop, dtype=np.uint64)
        if given.shuffle:
            np.random.default_rng(given.seed % 2**64).shuffle(self._order)
        size = self.batch_size
        require(
            size <= len(self._order), f"{len(self._order)} images do not fill a batch of {size}"
        )
        self.provide_data = [DataDesc(given.data_name, (size, *shape), self._dtype.type)]
        self.provide_label = [DataDesc(given.label_name, (size,), self._dtype.type)]
        self.reset()
        self.current_batch = self._produce()
        self.reset()

    def reset(self) -> None:
        self._position = 0

    def _produce(self) -> DataBatch | None:
        rows = self._order[self._position : self._position + self.batch_size]
        if len(rows) < self.batch_size:
            return None
        self._position += len(rows)
        values = self._images[rows] * np.float32(1 / 256), self._labels[rows]
        data, label = (ndarray.array(x, cpu(), self._dtype) for x in values)
        return DataBatch([data], [label], 0, rows.copy())
