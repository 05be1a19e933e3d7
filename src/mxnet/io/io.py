"""The iterators under MXNet's module path."""

from mxnet.io.adapters import PrefetchingIter, ResizeIter
from mxnet.io.array_iter import NDArrayIter
from mxnet.io.file_iters import CSVIter, LibSVMIter
from mxnet.io.mnist import MNISTIter
from mxnet.io.protocol import DataBatch, DataDesc, DataIter, MXDataIter
from mxnet.io.records.classification import (
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordIter_v1,
    ImageRecordUInt8Iter,
    ImageRecordUInt8Iter_v1,
)
from mxnet.io.records.detection import ImageDetRecordIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
