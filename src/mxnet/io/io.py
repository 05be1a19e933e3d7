"""The iterators under MXNet's module path."""

from mxnet.io.adapters import PrefetchingIter, ResizeIter
from mxnet.io.array_iter import NDArrayIter
from mxnet.io.file_iters import CSVIter, LibSVMIter, MXDataIter
from mxnet.io.protocol import DataBatch, DataDesc, DataIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "LibSVMIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
