"""Feeds a Module from Gluon's data loading."""

from typing import Any

from mxnet import ndarray as nd
from mxnet.io.protocol import BatchHolder, DataBatch, DataDesc
from mxnet.ndarray import NDArray

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchHolder):
    """A DataLoader's `(data, label)` batches in `dtype`; a short one is padded with zeros."""

    def __init__(
        self,
        loader: Any,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
    ) -> None:
        self._loader, self.dtype = loader, dtype
        self.reset()
        # The first batch tells the shapes, and is kept for the first call of `next`.
        self._waiting: Any = next(self._batches, None)
        if self._waiting is None:
            raise ValueError("the loader has no batches")
        data, label = self._waiting
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]

    def reset(self) -> None:
        self._batches, self._waiting = iter(self._loader), None

    def _produce(self) -> DataBatch | None:
        pair, self._waiting = self._waiting or next(self._batches, None), None
        if pair is None:
            return None
        data, label = pair
        pad = self.batch_size - len(data)
        if pad < 0:
            raise ValueError(f"a batch has {len(data)} examples, but the first {self.batch_size}")
        return DataBatch([self._padded(data, pad)], [self._padded(label, pad)], pad)

    def _padded(self, array: NDArray, pad: int) -> NDArray:
        if not pad:
            return array.astype(self.dtype, copy=False)
        whole = nd.zeros((self.batch_size, *array.shape[1:]), array.context, self.dtype)
        whole[: len(array)] = array
        return whole
