"""What iterators and modules agree on: descriptions of inputs, batches, and the iterator's methods."""

from collections import namedtuple
from collections.abc import Iterable
from typing import Any

import numpy as np


class DataDesc(namedtuple("DataDesc", ["name", "shape"])):
    """A `(name, shape)` pair that also knows its dtype, and in `layout` where its batch axis N is."""

    dtype: Any = np.float32
    layout: str | None = "NCHW"

    def __new__(
        cls, name: str, shape: Any, dtype: Any = np.float32, layout: str | None = "NCHW"
    ) -> "DataDesc":
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of N in a layout: 0 without a layout, and -1 if it has no N."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Any], types: Iterable[Any] | None) -> list["DataDesc"]:
        """Descriptions from `(name, shape)` pairs and, unless None, `(name, dtype)` pairs."""
        dtypes = None if types is None else dict(types)
        return [
            DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name])
            for name, shape in shapes
        ]


class DataBatch:
    """Lists of input and label arrays. The last `pad` examples only fill the batch up."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for role, arrays in (("data", data), ("label", label)):
            if not isinstance(arrays, list | tuple | None):
                raise AssertionError(
                    f"a batch's {role} is a list of arrays, not {type(arrays).__name__}"
                )
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key = bucket_key
        self.provide_data, self.provide_label = provide_data, provide_label

    def __str__(self) -> str:
        data, label = (
            [x.shape for x in part] if part else None for part in (self.data, self.label)
        )
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base class. A subclass defines `next`, or else `iter_next` and the `get` methods.

    It also gives `provide_data` and `provide_label`, which are lists of DataDesc.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> "DataIter":
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch, or StopIteration at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Begin another epoch."""

    def iter_next(self) -> Any:
        """Move to the next batch, and tell whether there is one."""

    def getdata(self) -> Any:
        """The inputs of the present batch."""

    def getlabel(self) -> Any:
        """Its labels."""

    def getindex(self) -> Any:
        """The numbers of its examples, if they are known."""

    def getpad(self) -> Any:
        """How many of its examples are filling."""


class BatchHolder(DataIter):
    """An iterator that makes each batch whole, in `_produce`, and keeps it as `current_batch`."""

    current_batch: Any = None

    def _produce(self) -> DataBatch | None:
        raise NotImplementedError

    def iter_next(self) -> bool:
        batch = self._produce()
        if batch is not None:
            self.current_batch = batch
        return batch is not None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def _present(self) -> DataBatch:
        if self.current_batch is None:
            raise RuntimeError("there is no batch yet; call next or iter_next first")
        return self.current_batch

    def getdata(self) -> Any:
        return self._present().data

    def getlabel(self) -> Any:
        return self._present().label

    def getindex(self) -> Any:
        return self._present().index

    def getpad(self) -> Any:
        return self._present().pad


class MXDataIter(BatchHolder):
    """The base of the iterators that read files. Its `getdata` and `getlabel` give one array each."""

    def getdata(self) -> Any:
        return self._present().data[0]

    def getlabel(self) -> Any:
        return self._present().label[0]


def next_or_none(source: Any) -> DataBatch | None:
    """Users' iterators define `next`, `__next__` or both."""
    try:
        return source.next() if hasattr(source, "next") else next(source)
    except StopIteration:
        return None
